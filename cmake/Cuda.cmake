include("${CMAKE_CURRENT_LIST_DIR}/Architectures.cmake")
if(DEFINED CMAKE_CUDA_ARCHITECTURES OR DEFINED ENV{CUDAARCHS})
  enable_language(CUDA)
else()
  enable_language(CUDA)
  set(cards "")
  if(NOT STREAMLAP_EVERY_ARCHITECTURE)
    execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                    OUTPUT_VARIABLE cards ERROR_QUIET)
  endif()
  execute_process(COMMAND "${CMAKE_CUDA_COMPILER}" --list-gpu-arch OUTPUT_VARIABLE known)
  streamlap_choose_architectures(architectures "${cards}" "${known}")
  set(CMAKE_CUDA_ARCHITECTURES "${architectures}" CACHE STRING "The GPUs to compile for" FORCE)
endif()
# The build type for device code that will never run.
if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.9)
  set(CMAKE_CUDA_FLAGS_QUICK --Ofast-compile=max)
endif()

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
