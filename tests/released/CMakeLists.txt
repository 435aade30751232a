# Code that names all that headers.txt lists. It only has to compile.
set(frozen_list "${CMAKE_CURRENT_SOURCE_DIR}/headers.txt")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${frozen_list}")
file(STRINGS "${frozen_list}" entries REGEX "^[^#]")

set(count 0)
set(probes "")
set(includes "")
foreach(entry IN LISTS entries)
  string(REPLACE " " ";" names "${entry}")
  list(POP_FRONT names path)
  string(REPLACE ":" "" path "${path}")
  set(code "")
  foreach(name IN LISTS names)
    math(EXPR count "${count} + 1")
    if(name MATCHES "(.+){(.+)}")
      set(type "streamlap::${CMAKE_MATCH_1}")
      string(REPLACE "," ", ${type}::" members "${CMAKE_MATCH_2}")
      string(APPEND code "struct Name${count} : Base<${type}> { using ${type}::${members}; };\n")
    else()
      string(APPEND code "namespace name${count} { using streamlap::${name}; }\n")
    endif()
  endforeach()
  set(probe "${CMAKE_CURRENT_BINARY_DIR}/${path}.cpp")
  file(CONFIGURE OUTPUT "${probe}" CONTENT
       "#include <streamlap/${path}>\n\n#include \"base.hpp\"\n\n${code}")
  list(APPEND probes "${probe}")
  string(APPEND includes "#include \"${probe}\"\n")
endforeach()

file(CONFIGURE OUTPUT together.cpp CONTENT "${includes}")
add_library(streamlap_released_together OBJECT EXCLUDE_FROM_ALL
  "${CMAKE_CURRENT_BINARY_DIR}/together.cpp")
add_test(NAME Released.HeadersDeclareTheirNames
  COMMAND "${CMAKE_COMMAND}" --build "${PROJECT_BINARY_DIR}" --target streamlap_released_together)

# One compilation a header takes minutes, so `./run lint` does it.
add_library(streamlap_released_alone OBJECT EXCLUDE_FROM_ALL ${probes})

foreach(target streamlap_released_together streamlap_released_alone)
  target_include_directories(${target} PRIVATE . "${PROJECT_SOURCE_DIR}/include" "${generated_headers}")
  target_link_libraries(${target} PRIVATE CUDA::toolkit benchmark::benchmark)
endforeach()
