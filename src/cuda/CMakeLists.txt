streamlap_folder(cuda device.cpp kernels.cu mover.cu owners.cpp)
