#include "streamlap/detail/execute/step_issuer.hpp"

#include <stdexcept>

#include <fmt/format.h>

#include "streamlap/detail/cuda/batch_copy.hpp"
#include "streamlap/detail/support/parallel.hpp"

namespace streamlap {

StepIssuer::StepIssuer(const Workload& workload, const Plan& plan, const Resources& resources,
                       const HostArrays& arrays)
    : workload_(&workload), plan_(&plan), resources_(&resources) {
  require_match(plan.shape, arrays);
  const bool needs_pinned = plan.spec.schedule == Schedule::zero_copy || plan.spec.replay;
  auto given = arrays.begin();
  auto partial = resources.partials.begin();
  for (const Array& array : plan.shape.arrays) {
    arrays_.push_back(array.role == Role::partial ? HostArray(*partial++) : *given++);
    if (needs_pinned && !is_pinned(arrays_.back().data())) {
      throw std::invalid_argument(
          fmt::format("this plan ({}) needs pinned memory, and array '{}' is not",
                      describe(plan.spec), array.name));
    }
  }
}

void StepIssuer::issue(const Step& step) {
  switch (step.kind) {
    case StepKind::upload: return copy(step, cudaMemcpyHostToDevice);
    case StepKind::download: return copy(step, cudaMemcpyDeviceToHost);
    case StepKind::compute: return launch(step);
    case StepKind::host_copy:
      for (const auto& [from, to] : step.transfers)
        streaming_copy(address(to), address(from), from.bytes);
      return;
    case StepKind::record: return resources_->events[step.event].record(stream_of(step));
    case StepKind::wait:
      if (step.lane.on_host) return resources_->events[step.event].synchronize();
      return resources_->events[step.event].hold_back(stream_of(step));
    case StepKind::register_memory:
      for (const Range& range : step.views) {
        check(cudaHostRegister(address(range), range.bytes, cudaHostRegisterPortable),
              "cudaHostRegister");
        registered_.emplace_back(address(range));
      }
      return;
    case StepKind::unregister_memory:
      for (auto& range : registered_)
        check(cudaHostUnregister(range.release()), "cudaHostUnregister");
      registered_.clear();
  }
}

std::byte* StepIssuer::address(const Range& range) const {
  if (range.space == Space::host) return arrays_[range.buffer].data() + range.begin;
  if (range.space == Space::device) return resources_->arenas[range.buffer].data() + range.begin;
  return resources_->staging[range.buffer].data() + range.begin;
}

cudaStream_t StepIssuer::stream_of(const Step& step) const {
  return resources_->streams[step.lane.index].get();
}

void StepIssuer::copy(const Step& step, cudaMemcpyKind direction) const {
  if (step.transfers.size() > 1 && batches_copies(*plan_)) {
    CopyBatch batch;
    for (const auto& [from, to] : step.transfers) batch.add(address(to), address(from), from.bytes);
    return batch.issue(stream_of(step));
  }
  for (const auto& [from, to] : step.transfers) {
    copy_async(address(to), address(from), from.bytes, direction, stream_of(step));
  }
}

void StepIssuer::launch(const Step& step) const {
  const Piece piece = plan_->chunks[step.chunk];
  Chunk chunk{.offset = piece.offset,
              .count = piece.count,
              .total = plan_->shape.items,
              .scratch = address(step.views.back()),
              .mapped = plan_->spec.schedule == Schedule::zero_copy};
  chunk.arrays.reserve(plan_->shape.arrays.size());
  for (const Array& array : plan_->shape.arrays) {
    chunk.arrays.push_back(address(step.views[chunk.arrays.size()]) +
                           leading_halo_bytes(array, piece));
  }
  workload_->launch(chunk, stream_of(step));
  check_launch("the workload's launch");
}

}  // namespace streamlap
