streamlap_folder(model advice.cpp candidates.cpp fit.cpp model.cpp pace.cpp profile.cpp
  simulation.cpp)
