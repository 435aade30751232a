# Beside include/, the compiler sees a generated folder. It has src/ as streamlap/detail/, which is
# where those headers are installed, and a forwarding header for each released path.
set(generated_headers "${PROJECT_BINARY_DIR}/include")
file(MAKE_DIRECTORY "${generated_headers}/streamlap")
file(CREATE_LINK "${PROJECT_SOURCE_DIR}/src" "${generated_headers}/streamlap/detail" SYMBOLIC)

set(released_headers "${CMAKE_CURRENT_LIST_DIR}/released_headers.txt")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${released_headers}")
file(STRINGS "${released_headers}" entries REGEX "^[^#]")
foreach(entry IN LISTS entries)
  string(REGEX MATCHALL "[^ :]+" included "${entry}")
  list(POP_FRONT included path)
  list(TRANSFORM included REPLACE "(.+)" "#include \"streamlap/\\1\"\n")
  list(JOIN included "" lines)
  file(CONFIGURE OUTPUT "${generated_headers}/streamlap/${path}" CONTENT
       "#pragma once\n\n// For programs of release 0.1. New ones include streamlap.hpp or benchmark.hpp.\n${lines}")
endforeach()
