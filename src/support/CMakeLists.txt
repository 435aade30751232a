streamlap_folder(support errors.cpp host.cpp parallel.cpp units.cpp worker_pool.cpp)
