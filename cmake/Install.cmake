include(CMakePackageConfigHelpers)
set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/streamlap")

# The harness is an export of its own, so that production code needs neither Google Benchmark nor
# CUPTI.
foreach(library plan core)
  if(TARGET streamlap_${library})
    install(TARGETS streamlap_${library} EXPORT core-targets)
  endif()
endforeach()
install(EXPORT core-targets NAMESPACE streamlap:: DESTINATION "${package_folder}")
if(TARGET streamlap_harness)
  install(TARGETS streamlap_runner streamlap_harness EXPORT harness-targets)
  install(EXPORT harness-targets NAMESPACE streamlap:: DESTINATION "${package_folder}")
endif()
foreach(program streamlap-bench streamlap-advise)
  if(TARGET ${program})
    set_target_properties(${program} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS ${program})
  endif()
endforeach()
install(DIRECTORY include/streamlap TYPE INCLUDE)

configure_file(cmake/streamlap-config.cmake.in streamlap-config.cmake @ONLY)
write_basic_package_version_file(streamlap-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES "${PROJECT_BINARY_DIR}/streamlap-config.cmake"
              "${PROJECT_BINARY_DIR}/streamlap-config-version.cmake"
        DESTINATION "${package_folder}")
