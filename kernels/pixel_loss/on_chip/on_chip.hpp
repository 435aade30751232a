#pragma once

#include "kernels/pixel_loss/pixel_loss.hpp"

namespace streamlap::kernels::loss {

// `tiling` is any of `all_tilings` for the batch's samples, and `scratch` has `max_workspace_bytes`
// for each.
template <class T>
void launch_on_chip(const Tiling& tiling, const LossBatch<T>& batch, std::byte* scratch,
                    cudaStream_t stream);

}  // namespace streamlap::kernels::loss
