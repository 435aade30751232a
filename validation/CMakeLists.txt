add_executable(model-error model_error.cpp)
target_link_libraries(model-error PRIVATE streamlap_workloads)
streamlap_use_precompiled(model-error)

add_library(streamlap_peers MODULE peers/bridge.cpp)
target_link_libraries(streamlap_peers PRIVATE streamlap_workloads)
target_link_options(streamlap_peers PRIVATE LINKER:--exclude-libs,ALL)
