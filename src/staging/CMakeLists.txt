streamlap_folder(staging carrier_kernel.cu conversions.cpp copy_routes.cpp fills.cpp narrowing.cpp
  pool.cpp rearrange_kernel.cu ring.cpp runs.cpp staged_work.cpp threads.cpp)
