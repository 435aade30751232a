#include "streamlap/detail/execute/step_issuer.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include <fmt/format.h>

#include "streamlap/detail/cuda/batch_copy.hpp"
#include "streamlap/detail/cuda/kernels.hpp"
#include "streamlap/detail/execute/placement.hpp"
#include "streamlap/detail/plan/schedules.hpp"
#include "streamlap/detail/staging/copy_routes.hpp"

namespace streamlap {

void StepIssuer::bind(const Plan& plan, const HostArrays& arrays, const Places& found,
                      const ChunkLaunch& launch) {
  plan_ = &plan;
  launch_ = &launch;
  found_ = found;
  arrays_.clear();
  auto given = arrays.begin();
  auto partial = resources_->partials.begin();
  for (const Array& array : plan.shape.arrays) {
    if (array.role == Role::partial) {
      arrays_.push_back(HostArray(*partial++).first(array.bytes * plan.chunks.size()));
    } else {
      if (given->layout() != nullptr && plan.spec.memory == Memory::registered) {
        throw std::invalid_argument(
            fmt::format("array '{}' is a view, which cannot be registered", array.name));
      }
      arrays_.push_back(array.role == Role::packed ? given->first(0) : *given);
      ++given;
    }
  }
}

bool StepIssuer::is_mapped(std::size_t array) const {
  return row_of(plan_->spec.schedule).maps && is_partitioned(plan_->shape.arrays[array].role);
}

bool StepIssuer::is_on_a_slot(const Step& compute, std::size_t array) const {
  return compute.views[array].space == Space::host && is_staged(*plan_, array);
}

bool StepIssuer::stages(std::size_t array) const {
  if (arrays_[array].layout() != nullptr) return plan_->shape.arrays[array].role != Role::packed;
  return is_staged(*plan_, array) && (found_[array] == Place::pageable || is_mapped(array));
}

StagedWork::Needs StepIssuer::staging_needs() const {
  StagedWork::Needs needs{.pinned_memory = plan_->spec.pinned_memory,
                          .piece_bytes = plan_->spec.piece_bytes};
  for (std::size_t index = 0; index < arrays_.size(); ++index) {
    if (!stages(index)) continue;
    const Array& array = plan_->shape.arrays[index];
    const std::size_t bytes =
        array.bytes * (is_partitioned(array.role) ? plan_->covered().count : 1);
    const bool on_slots = is_mapped(index);
    if (goes_up(array.role) && !on_slots) needs.uploads += bytes;
    if (comes_down(array.role) || on_slots) needs.downloads += bytes;
  }
  return needs;
}

void StepIssuer::issue(const Step& step, StagedWork* staged, LaunchTurn turn) {
  switch (step.kind) {
    case StepKind::upload:
    case StepKind::download: return transfer(step, staged);
    case StepKind::compute: return launch(step, staged, turn);
    case StepKind::collect: return collect(step);
    case StepKind::record: return resources_->events[step.event].record(stream_of(step));
    case StepKind::wait:
      if (step.lane.on_host) return resources_->events[step.event].synchronize();
      return stream_wait(stream_of(step), resources_->events[step.event]);
    case StepKind::register_memory: return register_arrays(step);
    case StepKind::unregister_memory:
      for (auto& range : registered_)
        check(cudaHostUnregister(range.release()), "cudaHostUnregister");
      registered_.clear();
  }
}

std::byte* StepIssuer::address(const Range& range) const {
  if (range.space == Space::host) return arrays_[range.buffer].at(range.begin);
  return resources_->arenas[range.buffer].data() + range.begin;
}

HostArray StepIssuer::view(const Range& range) const {
  if (range.space == Space::host) return arrays_[range.buffer].part(range.begin, range.bytes);
  return std::span(address(range), range.bytes);
}

cudaStream_t StepIssuer::stream_of(const Step& step) const {
  return resources_->streams[step.lane.index].get();
}

void StepIssuer::transfer(const Step& step, StagedWork* staged) {
  const bool up = step.kind == StepKind::upload;
  cudaStream_t stream = stream_of(step);
  const bool batches = step.mover == Mover::batch && step.transfers.size() > 1 &&
                       !plan_->spec.replay && resources_->can.batched_copies;
  CopyBatch batch;
  Moves moves{.gbps = step.gbps, .upload = up};
  staged_copies_.clear();
  for (const auto& [from, to] : step.transfers) {
    const auto [outer, inner] = up ? std::pair(from, to) : std::pair(to, from);
    const HostArray& array = arrays_[outer.buffer];
    const bool is_known = found_[outer.buffer] != Place::pageable || !registered_.empty();
    if (stages(outer.buffer)) {
      staged_copies_.push_back({view(outer), address(inner)});
    } else if (array.pitch() != 0 || !is_known) {
      copy_array_async(view(to), view(from), stream);
    } else if (step.mover == Mover::kernel) {
      moves.parts[moves.count++] = {address(to), address(from), from.bytes};
      if (moves.count == Moves::most)
        move_by_kernel(std::exchange(moves, {.gbps = step.gbps, .upload = up}), stream);
    } else if (batches && found_[outer.buffer] <= Place::pageable) {
      batch.add(address(to), address(from), from.bytes);
    } else {
      copy_async(address(to), address(from), from.bytes, cudaMemcpyDefault, stream);
    }
  }
  batch.issue(stream);
  if (moves.count != 0) move_by_kernel(moves, stream);
  if (staged_copies_.empty()) return;
  staged->carry(up ? Direction::up : Direction::down, staged_copies_,
                step.mover == Mover::kernel ? Carrier::kernel : Carrier::engines, stream);
}

void StepIssuer::describe_chunk(const Step& step) {
  const Piece piece = plan_->chunks[step.chunk];
  const std::vector<Array>& declared = plan_->shape.arrays;
  const bool any_pitched = std::ranges::any_of(declared, &Array::pitched);
  chunk_.offset = piece.offset;
  chunk_.count = piece.count;
  chunk_.total = plan_->shape.items;
  chunk_.scratch = address(step.views.back());
  chunk_.state = resources_->states[step.lane.index].made.get();
  chunk_.mapped = false;
  chunk_.arrays.clear();
  chunk_.pitches.clear();
  parts_.clear();
  for (std::size_t index = 0; const Array& array : declared) {
    Range own = step.views[index];
    const std::size_t halo = leading_halo_bytes(array, piece);
    if (is_on_a_slot(step, index)) {
      parts_.push_back({.host = arrays_[index],
                        .offset = own.begin,
                        .bytes = own.bytes,
                        .skew = aligned_size(halo) - halo,
                        .fill = goes_up(array.role) ? fill_cached : nullptr,
                        .drain = comes_down(array.role) ? drain_streaming : nullptr});
    }
    own.begin += halo;
    if (array.role == Role::packed) {
      fill_async(address(own), 0, sizeof(unsigned long long), stream_of(step));
      own.begin += packed_header_bytes;
    }
    chunk_.arrays.push_back(is_on_a_slot(step, index) ? nullptr : address(own));
    const bool in_place = own.space == Space::host && !is_on_a_slot(step, index);
    chunk_.mapped |= own.space == Space::host && found_[index] != Place::device;
    if (any_pitched)
      chunk_.pitches.push_back(std::max(array.bytes, in_place ? arrays_[index].pitch() : 0));
    ++index;
  }
}

void StepIssuer::launch(const Step& step, StagedWork* staged, LaunchTurn turn) {
  describe_chunk(step);
  const auto call = [&] {
    for (std::size_t index = 0, part = 0; part < parts_.size(); ++index) {
      if (!is_on_a_slot(step, index)) continue;
      chunk_.arrays[index] = parts_[part++].staged + leading_halo_bytes(plan_->shape.arrays[index],
                                                                        plan_->chunks[step.chunk]);
    }
    if (turn.begins_after != nullptr) stream_wait(stream_of(step), *turn.begins_after);
    (*launch_)(chunk_, stream_of(step));
    if (const cudaError_t status = cudaGetLastError(); status != cudaSuccess)
      throw CudaError(status, fmt::format("the workload's launch of chunk {}", step.chunk));
    if (turn.end != nullptr) turn.end->record(stream_of(step));
  };
  if (parts_.empty()) return call();
  staged->launch_on_slot(parts_, stream_of(step), call);
}

void StepIssuer::collect(const Step& step) {
  const Stream& stream = resources_->collecting.value();
  auto range = step.views.begin();
  for (std::size_t index = 0; index < plan_->shape.arrays.size(); ++index) {
    const Array& array = plan_->shape.arrays[index];
    if (array.role != Role::packed) continue;
    std::byte* header = address(*range);
    const std::size_t room = (range++->bytes - packed_header_bytes) / array.value_bytes;
    unsigned long long& count = *resources_->count.data();
    copy_async(&count, header, sizeof(count), cudaMemcpyDeviceToHost, stream.get());
    stream.synchronize();
    if (count > room) {
      throw std::length_error(
          fmt::format("chunk {} says that it produced {} values of '{}', and had room for {}",
                      step.chunk, count, array.name, room));
    }
    const std::size_t before = arrays_[index].bytes();
    const StagedCopy values{arrays_[index].part(before, count * array.value_bytes),
                            header + packed_header_bytes};
    copy_and_wait(Direction::down, {&values, 1}, found_[index] == Place::pageable, stream.get());
    arrays_[index] = arrays_[index].first(before + values.host.bytes());
  }
}

// Arrays that overlap are registered as one range, since no byte can be registered twice.
void StepIssuer::register_arrays(const Step& step) {
  HostArrays arrays;
  for (const Range& range : step.views) arrays.push_back(arrays_[range.buffer]);
  std::ranges::sort(arrays, {}, &HostArray::data);
  for (auto array = arrays.begin(); array != arrays.end();) {
    std::byte* const begin = array->data();
    const std::byte* end = begin + 1;
    bool read_only = resources_->can.registers_read_only;
    for (; array != arrays.end() && array->data() < end; ++array) {
      end = std::max<const std::byte*>(end, array->data() + array->extent());
      read_only &= !array->writable();
    }
    check(cudaHostRegister(begin, end - begin,
                           cudaHostRegisterPortable | (read_only ? cudaHostRegisterReadOnly : 0U)),
          "cudaHostRegister");
    registered_.emplace_back(begin);
  }
}

}  // namespace streamlap
