streamlap_folder(suite run_benchmarks.cpp suite.cpp)
