# The loss's cost model, for fit_tiling_cost.py. It needs no toolkit.
add_library(streamlap_tiling_cost MODULE tiling_cost_bridge.cpp
  ../kernels/pixel_loss/tiling.cpp ../kernels/pixel_loss/tiling_cost.cpp)
target_include_directories(streamlap_tiling_cost PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(streamlap_tiling_cost PRIVATE fmt::fmt)

if(NOT STREAMLAP_CUDA)
  return()
endif()

add_executable(time-tilings time_tilings.cpp)
target_link_libraries(time-tilings PRIVATE streamlap_kernels CLI11::CLI11 fmt::fmt)
streamlap_useless_without_gpu(time-tilings)

add_executable(model-error model_error.cpp)
target_link_libraries(model-error PRIVATE streamlap_workloads)
streamlap_use_precompiled(model-error)

add_library(streamlap_peers MODULE peers/bridge.cpp)
target_link_libraries(streamlap_peers PRIVATE streamlap_workloads)
target_link_options(streamlap_peers PRIVATE LINKER:--exclude-libs,ALL)
