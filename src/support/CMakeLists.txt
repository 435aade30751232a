streamlap_folder(support cgroups.cpp contest.cpp cores.cpp errors.cpp host.cpp parallel.cpp units.cpp)
