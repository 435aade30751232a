#pragma once

#include <cstddef>

namespace streamlap::kernels {

// A power of two: products with it are exact, so fused multiply-adds give the reference's bits.
inline constexpr double courant = 0.5;

// Some steps of a one-dimensional Yee grid. Hy[i] lies between Ez[i] and Ez[i + 1].
struct FdtdSteps {
  std::size_t cells = 0;
  std::size_t steps = 0;
  double* fields = nullptr;        // Ez, then Hy, each of `cells`; advanced in place
  const double* source = nullptr;  // added to the centre cell, one value a step
  double* snapshots = nullptr;     // Ez after each step
};

}  // namespace streamlap::kernels
