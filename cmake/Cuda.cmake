if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                  OUTPUT_VARIABLE capabilities RESULT_VARIABLE no_gpu ERROR_QUIET)
  string(REGEX MATCHALL "[0-9]+\\.[0-9]" architectures "${capabilities}")
  string(REPLACE "." "" architectures "${architectures}")
  list(REMOVE_DUPLICATES architectures)
  if(no_gpu OR NOT architectures)
    set(architectures 75-real 80-real 90-real 100-real 120)
  endif()
  set(CMAKE_CUDA_ARCHITECTURES "${architectures}" CACHE STRING "The GPUs to compile for")
endif()

enable_language(CUDA)
find_package(CUDAToolkit 12.8 REQUIRED)
find_package(CCCL REQUIRED CONFIG
             HINTS "${CUDAToolkit_LIBRARY_DIR}/cmake" "${CUDAToolkit_TARGET_DIR}/lib/cmake")

# CMake 3.25 has no cuda_std_20, and would add an older standard after ours.
if(CMAKE_VERSION VERSION_LESS 3.26)
  unset(CMAKE_CUDA_STANDARD_DEFAULT)
  add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>)
else()
  set(CMAKE_CUDA_STANDARD 20)
endif()
add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>)
