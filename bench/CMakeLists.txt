add_library(streamlap_workloads STATIC
  workloads/box_filter.cpp workloads/fdtd.cpp workloads/pixel_loss.cpp workloads/vector_sum.cpp)
target_link_libraries(streamlap_workloads PUBLIC streamlap_kernels streamlap::harness)
streamlap_use_precompiled(streamlap_workloads)

# It links no CUDA runtime of its own, so that tests can run it on the fake GPU.
add_library(streamlap_families STATIC
  concurrency.cpp default_stream_calls.cpp fills.cpp hazard.cpp link.cpp probe.cpp sync.cpp
  thread_masks.cpp timing.cpp timing_mistakes.cpp
  contended/children.cpp contended/family.cpp contended/gpu_conditions.cpp
  contended/host_conditions.cpp contended/jobs.cpp
  frames/all_cores.cpp frames/family.cpp)
set_source_files_properties(contended/gpu_conditions.cpp PROPERTIES
  COMPILE_DEFINITIONS "STREAMLAP_TOOLKIT_LIBRARIES=\"${CUDAToolkit_LIBRARY_DIR}\"")
target_include_directories(streamlap_families PRIVATE "${PROJECT_SOURCE_DIR}")
target_include_directories(streamlap_families SYSTEM PRIVATE ${libcudacxx_headers})
target_link_libraries(streamlap_families PRIVATE streamlap::plan CUDA::toolkit)
streamlap_use_precompiled(streamlap_families)

set(commit_header "${CMAKE_CURRENT_BINARY_DIR}/streamlap_commit.hpp")
add_custom_target(streamlap_commit BYPRODUCTS "${commit_header}"
  COMMAND "${CMAKE_COMMAND}" "-DHEADER=${commit_header}" -P "${PROJECT_SOURCE_DIR}/cmake/Commit.cmake")

add_executable(streamlap-bench
  main.cpp box_filter.cpp fdtd.cpp pixel_loss.cpp vector_sum.cpp)
add_dependencies(streamlap-bench streamlap_commit)
target_include_directories(streamlap-bench PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(streamlap-bench PRIVATE streamlap_families streamlap_workloads)
streamlap_use_precompiled(streamlap-bench)
