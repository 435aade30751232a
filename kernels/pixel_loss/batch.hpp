#pragma once

#include <cstddef>
#include <cstdint>

namespace streamlap::kernels {

struct LossMargins {
  double alpha = 1.0;
  double beta = 2.0;
};

// Whole samples in NCHW order, with H and W folded into `pixels`.
template <class T>
struct LossBatch {
  std::size_t samples = 0;
  std::size_t channels = 0;
  std::size_t pixels = 0;
  // The loss is a mean over this many samples, which scales the gradient.
  std::size_t total_samples = 0;
  LossMargins margins;

  const T* features = nullptr;
  const std::uint8_t* mask = nullptr;
  T* losses = nullptr;    // one a sample
  T* gradient = nullptr;  // null for the loss alone
};

}  // namespace streamlap::kernels
