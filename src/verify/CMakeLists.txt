streamlap_folder(verify verified_digests.cpp verify.cpp)
if(STREAMLAP_CUDA)
  target_sources(streamlap_verify_objects PRIVATE problem.cpp)
endif()
