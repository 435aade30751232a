streamlap_folder(measure against_best.cpp case.cpp grid.cpp)
if(STREAMLAP_CUDA)
  target_sources(streamlap_measure_objects PRIVATE
    baselines.cpp resident.cpp kernel_measurement.cpp pipeline_case.cpp pipeline_measurement.cpp
    pipeline_run.cpp workbench.cpp)
endif()
