streamlap_folder(results columns.cpp console.cpp csv.cpp output_file.cpp)
