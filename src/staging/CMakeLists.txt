streamlap_folder(staging carrier_kernel.cu copy_routes.cpp fills.cpp pool.cpp ring.cpp
  staged_work.cpp threads.cpp)
