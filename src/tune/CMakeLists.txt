streamlap_folder(tune candidates.cpp differences.cpp output_check.cpp sample_runs.cpp
  saved_choices.cpp tuner.cpp)
