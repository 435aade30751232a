streamlap_folder(runner benchmark_run.cpp command.cpp core_gauge.cpp interrupts.cpp options.cpp
  races.cpp reporter.cpp selection.cpp session.cpp turns.cpp)
target_link_libraries(streamlap_runner_objects PRIVATE benchmark::benchmark CLI11::CLI11)
