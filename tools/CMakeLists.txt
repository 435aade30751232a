add_executable(streamlap-advise advise.cpp)
target_link_libraries(streamlap-advise PRIVATE
  streamlap::plan CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
streamlap_use_precompiled(streamlap-advise)
