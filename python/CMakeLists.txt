find_package(Python 3.11 REQUIRED GLOBAL COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE
                COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# Builds a module into a package, beside links to the Python sources, so that the build's folder
# python/ can go on PYTHONPATH.
function(streamlap_python_module target package_name name)
  nanobind_add_module(${target} NB_DOMAIN ${package_name} NB_SUPPRESS_WARNINGS ${ARGN})
  set(package "${PROJECT_BINARY_DIR}/python/${package_name}")
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY "${package}")
  # The framework has a CUDA runtime of its own, and neither may take the other's symbols.
  target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL,--as-needed)
  target_link_libraries(${target} PRIVATE fmt::fmt)
  file(MAKE_DIRECTORY "${package}")
  file(GLOB sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/python/streamlap_cuda/*.py")
  foreach(source IN LISTS sources)
    cmake_path(GET source FILENAME file)
    file(CREATE_LINK "${source}" "${package}/${file}" SYMBOLIC)
  endforeach()
endfunction()

streamlap_python_module(streamlap_python_native streamlap_cuda _native native/native.cpp
                        native/copies.cpp native/exports.cpp native/pipelines.cpp native/views.cpp)
streamlap_compile_together(streamlap_python_native)
target_link_libraries(streamlap_python_native PRIVATE streamlap::core)

streamlap_python_module(streamlap_python_suite streamlap_cuda _suite native/suite.cpp
                        native/views.cpp)
streamlap_compile_together(streamlap_python_suite)
target_link_libraries(streamlap_python_suite PRIVATE streamlap::harness)
# CUPTI comes from NVIDIA's wheel, as PyTorch's does, and else from the toolkit.
set_target_properties(streamlap_python_suite PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON
  INSTALL_RPATH "$ORIGIN/../nvidia/cu${CUDAToolkit_VERSION_MAJOR}/lib;$ORIGIN/../nvidia/cuda_cupti/lib")

target_compile_options(nanobind-static PRIVATE -w)
set_target_properties(nanobind-static PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

add_custom_target(streamlap_python DEPENDS streamlap_python_native streamlap_python_suite)
install(TARGETS streamlap_python_native streamlap_python_suite
        LIBRARY DESTINATION streamlap_cuda COMPONENT python EXCLUDE_FROM_ALL)
