#pragma once

#include <cstdint>

#include "kernels/fast_divisor.hpp"
#include "kernels/pixel_loss/tiling.hpp"

namespace streamlap::kernels::loss {

// How many aligned 16-byte vectors a range of bytes can touch.
constexpr int vectors_touched(int bytes, int misalignment) {
  return bytes > 0 ? ceil_div(bytes + misalignment, vector_bytes) : 0;
}

// How the producer warps divide the copy of a tile. A run is a range that is contiguous in both
// global and shared memory: one row, or the whole tile if its rows have no gaps. A column is a
// vector's index in its run. The plan is valid only for the address that it was made for.
struct CopyPlan {
  bool is_one_run;
  bool across_runs;
  int max_misalignment;  // of a run's first byte
  int period;            // runs this far apart have the same misalignment
  // Where the overlap of two stages begins in the first, and ends in the second. It counts runs, or
  // vectors if there is only one run. Unaligned, it shifts the kernel's later parameters, and some
  // kernels grow.
  alignas(8) int cuts[2];
  // The length of a full tile's run.
  FastDivisor columns;
  FastDivisor cache_lines;
};

// `features` is the address of the batch's first value.
CopyPlan plan_copy(const Sample& sample, const Tiling& tiling, std::uintptr_t features);

}  // namespace streamlap::kernels::loss
