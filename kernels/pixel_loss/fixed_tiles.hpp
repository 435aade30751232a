#pragma once

#include "kernels/pixel_loss/pixel_loss.hpp"

namespace streamlap::kernels::loss {

// Keeps the two passes' tiles, whose shape is a constant, in shared memory, if the samples fill
// those tiles well. Otherwise it returns false and launches nothing.
template <class T>
bool try_fixed_tiles(const Chip& chip, const LossBatch<T>& batch, std::byte* scratch,
                     cudaStream_t stream);

}  // namespace streamlap::kernels::loss
