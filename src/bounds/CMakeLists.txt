streamlap_folder(bounds bound.cpp link_floor.cpp link_tracker.cpp)
