streamlap_folder(model advice.cpp candidates.cpp contest.cpp fit.cpp model.cpp profile.cpp
  rules_of_thumb.cpp saved_choices.cpp simulation.cpp)
