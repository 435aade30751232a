streamlap_folder(support cgroups.cpp cores.cpp errors.cpp host.cpp parallel.cpp units.cpp worker_pool.cpp)
