streamlap_folder(execute executor.cpp resident.cpp resources.cpp step_issuer.cpp)
