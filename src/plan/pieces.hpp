#pragma once

#include "streamlap/plan.hpp"

// The `pieces` schedule. Threads take a chunk's bytes in small pieces, in turn. Each thread has two
// pinned slots for either direction, small enough to stay in its cache, and a stream on which
// kernels move them. The calling thread alone launches the workload, on whole chunks.
namespace streamlap {

class PlanBuilder;

// Settles the threads, the size of a piece and the ring of an outline that has its chunks.
void settle_pieces(Plan& outline);

void stage_in_pieces(PlanBuilder& builder, const PlanSpec& spec);

}  // namespace streamlap
