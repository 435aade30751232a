streamlap_folder(tune calibrate.cpp sample_pipelines.cpp tune.cpp)
