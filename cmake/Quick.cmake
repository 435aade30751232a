# The build type Quick is for tests on a machine without a GPU, where compiling is most of the time.
# Nothing is optimised.

# Under Quick, programs that no test could run there are left to this target.
add_custom_target(streamlap_gpu_programs)

function(streamlap_useless_without_gpu)
  add_dependencies(streamlap_gpu_programs ${ARGN})
  if(CMAKE_BUILD_TYPE STREQUAL "Quick")
    set_target_properties(${ARGN} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endfunction()

# Under Quick, a target's sources are compiled as one file, since they mostly instantiate the same
# templates. Their private names must then differ.
function(streamlap_compile_together target)
  if(CMAKE_BUILD_TYPE STREQUAL "Quick")
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  endif()
endfunction()
