#include "kernels/pixel_loss/thrust.cuh"

namespace streamlap::kernels {

template void loss_thrust(const LossBatch<double>&, std::byte*, cudaStream_t);

}  // namespace streamlap::kernels
