#pragma once

#include <cuda_runtime_api.h>

#include "kernels/box_filter/band.hpp"

namespace streamlap::kernels {

// Any radius up to `largest_box_radius`. The second throws `Unsupported` if its tile is beyond the
// card's shared memory.
void box_global(const BoxBand& band, cudaStream_t stream);
void box_dynamic_runtime(const BoxBand& band, cudaStream_t stream);
void box_tuned_runtime(const BoxBand& band, cudaStream_t stream);

// Compiled for the default radius.
void box_static(const BoxBand& band, cudaStream_t stream);
void box_dynamic(const BoxBand& band, cudaStream_t stream);
void box_tuned_static(const BoxBand& band, cudaStream_t stream);
void box_tuned_dynamic(const BoxBand& band, cudaStream_t stream);

}  // namespace streamlap::kernels
