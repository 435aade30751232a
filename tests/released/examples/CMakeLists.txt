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
