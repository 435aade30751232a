include(FetchContent)

# Takes an installed package of at least this version, and else downloads the tag.
macro(streamlap_dependency package least_version repository tag)
  FetchContent_Declare(${package} SYSTEM
    GIT_REPOSITORY https://github.com/${repository}.git GIT_TAG ${tag} GIT_SHALLOW ON
    FIND_PACKAGE_ARGS ${least_version} CONFIG GLOBAL)
  FetchContent_MakeAvailable(${package})
endmacro()

set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
# Our static libraries need these two beside them when installed.
set(FMT_INSTALL ON)
set(BENCHMARK_ENABLE_INSTALL ON)
set(BENCHMARK_ENABLE_TESTING OFF)
set(BENCHMARK_ENABLE_WERROR OFF)
set(INSTALL_GTEST OFF)

find_package(Threads REQUIRED)
streamlap_dependency(fmt 9.1 fmtlib/fmt 11.2.0)
streamlap_dependency(nlohmann_json 3.11 nlohmann/json v3.12.0)
if(STREAMLAP_HARNESS)
  streamlap_dependency(benchmark 1.7.1 google/benchmark v1.9.4)
  streamlap_dependency(CLI11 2.1 CLIUtils/CLI11 v2.5.0)
endif()
if(STREAMLAP_TESTS)
  streamlap_dependency(GTest 1.12 google/googletest v1.17.0)
endif()
