add_library(streamlap_kernels STATIC
  box_filter/narrow.cu box_filter/plain.cu box_filter/tuned.cu box_filter/wide.cu
  fdtd/fdtd.cu
  pixel_loss/copy_plan.cpp pixel_loss/tiling.cpp pixel_loss/tiling_cost.cpp
  pixel_loss/fixed_tiles/fixed_tiles.cu pixel_loss/fixed_tiles/two_pass.cu
  pixel_loss/on_chip/on_chip.cu pixel_loss/stepwise.cu
  pixel_loss/thrust_double.cu pixel_loss/thrust_float.cu
  tone_map/tone_map.cu
  vector_sum/thrust.cu vector_sum/vector_sum.cu
  fill_gpu.cu progress.cu)
target_include_directories(streamlap_kernels PUBLIC "${PROJECT_SOURCE_DIR}")
target_link_libraries(streamlap_kernels PUBLIC streamlap::core PRIVATE CCCL::CCCL)
# They take longest, so they must not wait for the library.
set_target_properties(streamlap_kernels PROPERTIES OPTIMIZE_DEPENDENCIES ON)
streamlap_compile_cuda_together(streamlap_kernels)
