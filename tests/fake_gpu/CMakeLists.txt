add_library(streamlap_fake_gpu STATIC
  copies.cpp devices.cpp driver.cpp graphs.cpp memory.cpp runtime.cpp streams.cpp work_queue.cpp)
target_include_directories(streamlap_fake_gpu PUBLIC "${PROJECT_SOURCE_DIR}")
target_include_directories(streamlap_fake_gpu SYSTEM PUBLIC
  ${CUDAToolkit_INCLUDE_DIRS} ${libcudacxx_headers})
target_link_libraries(streamlap_fake_gpu PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
streamlap_use_precompiled(streamlap_fake_gpu)
streamlap_compile_together(streamlap_fake_gpu)

# The product's own host objects, with `stand_in` for its device code.
function(streamlap_on_fake name stand_in)
  list(TRANSFORM ARGN REPLACE "(.+)" "$<TARGET_OBJECTS:streamlap_\\1_objects>")
  add_library(streamlap_${name}_on_fake STATIC ${stand_in} ${ARGN})
  streamlap_use_precompiled(streamlap_${name}_on_fake)
endfunction()

streamlap_on_fake(core kernels.cpp cuda staging execute calibration tune pipeline)
target_link_libraries(streamlap_core_on_fake PUBLIC streamlap_plan streamlap_fake_gpu)

streamlap_on_fake(harness timing_kernels.cpp verify machine timing bounds measure results runner suite)
target_link_libraries(streamlap_harness_on_fake
  PUBLIC streamlap_core_on_fake PRIVATE benchmark::benchmark)
