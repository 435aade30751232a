#pragma once

#include "streamlap/plan.hpp"

// The pooled schedules, whose slots are small enough to stay in a thread's cache.
namespace streamlap {

class PlanBuilder;

// Settles the threads, the size of a piece and the ring of an outline that has its chunks.
void settle_pieces(Plan& outline);

// Kernels move a chunk's bytes in small pieces. The calling thread alone launches the workload, on
// whole chunks.
void stage_in_pieces(PlanBuilder& builder, const PlanSpec& spec);

// Each chunk is a task, whose kernel works on the slot.
void compute_on_slots(PlanBuilder& builder, const PlanSpec& spec);

}  // namespace streamlap
