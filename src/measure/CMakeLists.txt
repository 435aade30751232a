streamlap_folder(measure
  against_best.cpp case.cpp distortions.cpp grid.cpp intervals.cpp machine.cpp timeline.cpp
  verified_digests.cpp verify.cpp)
if(NOT STREAMLAP_CUDA)
  return()
endif()

target_sources(streamlap_measure_objects PRIVATE
  baselines.cpp bound.cpp cold_timer.cpp gate.cpp kernel_measurement.cpp link_floor.cpp link_tracker.cpp
  nvml.cpp occupancy.cpp pipeline_case.cpp pipeline_measurement.cpp problem.cpp workbench.cpp)
streamlap_objects(streamlap_measure_device kernels.cu)
if(STREAMLAP_CUPTI AND TARGET CUDA::cupti)
  target_sources(streamlap_measure_device PRIVATE tracer_cupti.cpp)
  target_link_libraries(streamlap_measure_device PRIVATE CUDA::cupti)
else()
  target_sources(streamlap_measure_device PRIVATE tracer_absent.cpp)
endif()
