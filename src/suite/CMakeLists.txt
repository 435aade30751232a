streamlap_folder(suite grid.cpp suite.cpp)
