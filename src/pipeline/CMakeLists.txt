streamlap_folder(pipeline choices.cpp copy.cpp frames.cpp routes.cpp runtime.cpp tune.cpp untyped_pipeline.cpp)
