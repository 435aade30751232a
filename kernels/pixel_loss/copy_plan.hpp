#pragma once

#include <cstdint>

#include "kernels/pixel_loss/tiling.hpp"

namespace streamlap::kernels::loss {

// How many chunks so many bytes can touch, if they begin at most `skew` past one.
constexpr int chunks_touched(int bytes, int skew) {
  return bytes > 0 ? ceil_div(bytes + skew, chunk_bytes) : 0;
}

// How the loaders divide a tile's values. Each row is a run, unless the rows follow each other in
// the slot as they do in the batch. It holds only for the address that it was made for.
struct CopyPlan {
  bool is_one_run;
  bool goes_down;
  int most_skew;  // bytes by which a run can begin past a chunk
  int period;     // runs that are this far apart are aligned alike
  int columns;    // chunks of a whole tile's run
  // For each of two slots that have bytes in common: the runs, or a single run's chunks, before
  // those bytes begin or end.
  int cuts[2];
};

// `features` is the address of the batch's first value.
CopyPlan plan_copy(const Sample& sample, const Tiling& tiling, std::uintptr_t features);

}  // namespace streamlap::kernels::loss
