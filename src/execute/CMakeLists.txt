streamlap_folder(execute bound_arrays.cpp copy.cpp executor.cpp plan_runner.cpp progress.cpp
  resident.cpp resources.cpp step_issuer.cpp task_queue.cpp)
