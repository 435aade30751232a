streamlap_folder(support cores.cpp errors.cpp host.cpp parallel.cpp units.cpp worker_pool.cpp)
