#include "kernels/pixel_loss/thrust.cuh"

namespace streamlap::kernels {

template void loss_thrust(const LossBatch<float>&, std::byte*, cudaStream_t);

}  // namespace streamlap::kernels
