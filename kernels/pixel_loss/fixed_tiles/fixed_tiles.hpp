#pragma once

#include "kernels/pixel_loss/pixel_loss.hpp"

namespace streamlap::kernels::loss {

// Launches the kernel that keeps tiles of one fixed shape in shared memory, if the samples fill
// such tiles well. Otherwise it returns false and launches nothing.
template <class T>
bool try_fixed_tiles(const Chip& chip, const LossBatch<T>& batch, std::byte* scratch,
                     cudaStream_t stream);

}  // namespace streamlap::kernels::loss
