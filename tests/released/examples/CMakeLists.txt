# Also a project of its own: cmake -S examples -B build -DCMAKE_PREFIX_PATH=<where it is installed>
cmake_minimum_required(VERSION 3.25)
project(streamlap_examples LANGUAGES CXX CUDA)

if(NOT TARGET streamlap::core)
  find_package(streamlap REQUIRED COMPONENTS harness)
endif()

add_executable(tone-map-bench tone_map_bench.cu)
target_link_libraries(tone-map-bench PRIVATE streamlap::harness)

add_executable(tone-map-production tone_map_production.cu)
target_link_libraries(tone-map-production PRIVATE streamlap::core)

add_executable(compaction compaction.cu)
target_link_libraries(compaction PRIVATE streamlap::core)

# A toolkit may be installed without its libraries.
if(TARGET CUDA::cufft)
  add_executable(fft-filter fft_filter.cu)
  target_link_libraries(fft-filter PRIVATE streamlap::core CUDA::cufft)
endif()
if(TARGET CUDA::cublas)
  add_executable(matrix-product matrix_product.cpp)
  target_link_libraries(matrix-product PRIVATE streamlap::core CUDA::cublas)
endif()
