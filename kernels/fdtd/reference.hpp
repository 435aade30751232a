#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "kernels/fdtd/fields.hpp"

namespace streamlap::kernels {

inline constexpr double pulse_peak_step = 40;
inline constexpr double pulse_width_steps = 12;

// Tabulated on the host, since a device's `exp` need not round as the reference's does.
inline double gaussian_source(std::size_t step) {
  const double widths = (static_cast<double>(step) - pulse_peak_step) / pulse_width_steps;
  return std::exp(-0.5 * widths * widths);
}

inline void fdtd_reference(const FdtdSteps& run) {
  double* ez = run.fields;
  double* hy = run.fields + run.cells;
  for (std::size_t step = 0; step < run.steps; ++step) {
    for (std::size_t cell = 1; cell + 1 < run.cells; ++cell)
      ez[cell] += courant * (hy[cell] - hy[cell - 1]);
    ez[run.cells / 2] += run.source[step];
    ez[0] = ez[run.cells - 1] = 0;
    for (std::size_t cell = 0; cell + 1 < run.cells; ++cell)
      hy[cell] += courant * (ez[cell + 1] - ez[cell]);
    std::copy_n(ez, run.cells, run.snapshots + (step * run.cells));
  }
}

}  // namespace streamlap::kernels
