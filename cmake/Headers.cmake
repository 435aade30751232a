# The headers of src/ are included as streamlap/detail/, through a link. They are not installed.
set(generated_headers "${PROJECT_BINARY_DIR}/include")
file(MAKE_DIRECTORY "${generated_headers}/streamlap")
file(CREATE_LINK "${PROJECT_SOURCE_DIR}/src" "${generated_headers}/streamlap/detail" SYMBOLIC)

file(CONFIGURE OUTPUT "${generated_headers}/streamlap_version.hpp" CONTENT
     "#pragma once\ninline constexpr const char* streamlap_version = \"${PROJECT_VERSION}\";\n")
