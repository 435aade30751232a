streamlap_folder(results console.cpp csv.cpp output_file.cpp)
