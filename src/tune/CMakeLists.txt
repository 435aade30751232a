streamlap_folder(tune calibrate.cpp differences.cpp frame_lane.cpp link_rates.cpp outputs.cpp placement.cpp
  sample_pipelines.cpp specs_to_try.cpp trial_runs.cpp tune.cpp tuner.cpp
  untyped_pipeline.cpp)
