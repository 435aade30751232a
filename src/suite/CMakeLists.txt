streamlap_folder(suite suite.cpp)
