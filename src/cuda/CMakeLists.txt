streamlap_folder(cuda device.cpp kernels.cu owners.cpp)
