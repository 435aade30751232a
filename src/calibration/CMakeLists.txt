streamlap_folder(calibration calibrate.cpp link_rates.cpp sample_pipelines.cpp)
