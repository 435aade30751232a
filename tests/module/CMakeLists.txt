streamlap_python_module(streamlap_python_on_fake streamlap_on_fake _native fake_module.cpp)
target_link_libraries(streamlap_python_on_fake PRIVATE streamlap_harness_on_fake)
foreach(name _suite _fake)
  add_custom_command(TARGET streamlap_python_on_fake POST_BUILD
    COMMAND "${CMAKE_COMMAND}" -E create_symlink $<TARGET_FILE_NAME:streamlap_python_on_fake>
            $<TARGET_FILE_DIR:streamlap_python_on_fake>/${name}.so)
endforeach()
