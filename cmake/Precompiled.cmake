# Parsing the standard library is most of each source's compile time, so it is done once.
set(precompiled_source "${PROJECT_BINARY_DIR}/precompiled.cpp")
file(CONFIGURE OUTPUT "${precompiled_source}" CONTENT "")
add_library(streamlap_precompiled OBJECT EXCLUDE_FROM_ALL "${precompiled_source}")
target_link_libraries(streamlap_precompiled PRIVATE fmt::fmt)
set(precompiled_headers algorithm array atomic chrono cmath filesystem fstream functional iostream map
    memory mutex numeric optional random ranges set span string thread vector fmt/format.h)
list(TRANSFORM precompiled_headers REPLACE "(.+)" "$<$<COMPILE_LANGUAGE:CXX>:<\\1$<ANGLE-R>>")
target_precompile_headers(streamlap_precompiled PRIVATE ${precompiled_headers})

function(streamlap_use_precompiled target)
  target_precompile_headers(${target} REUSE_FROM streamlap_precompiled)
  target_link_libraries(${target} PRIVATE fmt::fmt)
  # The header was compiled for libraries, and programs would otherwise get -fPIE.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fPIC>)
endfunction()
