#pragma once

#include "streamlap/suite.hpp"

namespace streamlap::bench {

// `upload` and `download` choose their route by timing the first copies.
inline constexpr Microseconds time_to_choose_a_route = std::chrono::milliseconds(30);

// The `pipeline` and `kernel` cases of each workload.
void add_vector_sum(Suite& suite);
void add_pixel_loss(Suite& suite);
void add_box_filter(Suite& suite);
void add_fdtd(Suite& suite);
// All that `--quick` runs.
void add_balanced_sum(Suite& suite);

void add_frames(Suite& suite);
void add_link(Suite& suite);
void add_fills(Suite& suite);
void add_timing(Suite& suite);
void add_timing_mistakes(Suite& suite);
void add_sync(Suite& suite);
void add_concurrency(Suite& suite);
void add_hazards(Suite& suite);
void add_contended(Suite& suite);

}  // namespace streamlap::bench
