#pragma once

#include <cstddef>

#include <cuda_runtime_api.h>

#include "kernels/pixel_loss/batch.hpp"
#include "kernels/pixel_loss/tiling.hpp"

// Each function exists for float and double. `scratch` is device memory, aligned to 128 bytes.
namespace streamlap::kernels {

// Baselines: they make the host wait, and give no gradient.
std::size_t stepwise_scratch_bytes(std::size_t channels, std::size_t pixels);
template <class T>
void loss_stepwise(const LossBatch<T>& batch, std::byte* scratch, cudaStream_t stream);
// Thrust does not say what it needs. It takes under a byte for each value that it reduces, and
// std::bad_alloc is thrown if it asks for more.
inline constexpr std::size_t thrust_scratch_bytes_a_batch = std::size_t{64} << 10;
constexpr std::size_t thrust_scratch_bytes_a_sample(std::size_t channels, std::size_t pixels) {
  return (channels + 1) * (pixels + (3 * sizeof(double)));
}
template <class T>
void loss_thrust(const LossBatch<T>& batch, std::byte* scratch, cudaStream_t stream);

// The rest sum in an order that depends on one sample's shape alone, so their bits do not depend on
// how samples are batched. They write the gradient if the batch has room for it.
template <class T>
std::size_t fused_scratch_bytes_a_sample(std::size_t channels, std::size_t pixels);
template <class T>
void loss_two_pass_static(const LossBatch<T>& batch, std::byte* scratch, cudaStream_t stream);
template <class T>
void loss_two_pass_dynamic(const LossBatch<T>& batch, std::byte* scratch, cudaStream_t stream);

Chip current_chip();

// Reads the features once if a sample fits in the chip's registers, and otherwise re-reads what
// does not. `chip` may have less than the current device, but not more.
template <class T>
LossPath loss_fused_within(const Chip& chip, const LossBatch<T>& batch, std::byte* scratch,
                           cudaStream_t stream);

}  // namespace streamlap::kernels
