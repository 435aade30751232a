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

# The same for a target's CUDA sources, which CMake joins only from 3.31 on.
function(streamlap_compile_cuda_together target)
  if(CMAKE_BUILD_TYPE STREQUAL "Quick")
    get_target_property(sources ${target} SOURCES)
    list(FILTER sources INCLUDE REGEX "[.]cu$")
    set_source_files_properties(${sources} PROPERTIES HEADER_FILE_ONLY ON)
    list(TRANSFORM sources REPLACE "(.+)" "#include \"${CMAKE_CURRENT_SOURCE_DIR}/\\1\"\n")
    string(CONCAT includes ${sources})
    file(CONFIGURE OUTPUT ${target}.cu CONTENT "${includes}")
    target_sources(${target} PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/${target}.cu")
  endif()
endfunction()
