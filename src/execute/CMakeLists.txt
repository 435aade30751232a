streamlap_folder(execute executor.cpp placement.cpp resources.cpp runner.cpp
  step_issuer.cpp)
