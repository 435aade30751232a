streamlap_folder(cuda device.cpp driver.cpp kernels.cu mover.cu owners.cpp)
