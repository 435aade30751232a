streamlap_folder(machine distortions.cpp machine.cpp)
if(STREAMLAP_CUDA)
  target_sources(streamlap_machine_objects PRIVATE nvml.cpp)
endif()
