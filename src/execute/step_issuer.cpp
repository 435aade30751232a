#include "streamlap/detail/execute/step_issuer.hpp"

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include <fmt/format.h>

#include "streamlap/detail/cuda/batch_copy.hpp"
#include "streamlap/detail/support/parallel.hpp"

namespace streamlap {

StepIssuer::StepIssuer(const Workload& workload, const Plan& plan, const Resources& resources,
                       const HostArrays& arrays, const StreamStates* states)
    : workload_(&workload),
      plan_(&plan),
      resources_(&resources),
      arrays_(plan, resources, arrays),
      states_(states) {
  if (states == nullptr) own_states_.fit(workload, plan, resources);
}

void StepIssuer::issue(const Step& step) {
  switch (step.kind) {
    case StepKind::upload:
    case StepKind::download: return step.mover == Mover::kernel ? move(step) : copy(step);
    case StepKind::compute: return launch(step);
    case StepKind::collect: return collect(step);
    case StepKind::host_copy:
      for (const Transfer& transfer : step.transfers) copy_on_host(transfer, step.mover);
      return;
    case StepKind::record: return resources_->events[step.event].record(stream_of(step));
    case StepKind::wait:
      if (step.lane.on_host) return resources_->events[step.event].synchronize();
      return resources_->events[step.event].hold_back(stream_of(step));
    case StepKind::register_memory: return register_arrays(step);
    case StepKind::unregister_memory:
      for (auto& range : registered_)
        check(cudaHostUnregister(range.release()), "cudaHostUnregister");
      registered_.clear();
  }
}

std::byte* StepIssuer::address(const Range& range) const {
  if (range.space == Space::host) return arrays_[range.buffer].at(range.begin);
  if (range.space == Space::device) return resources_->arena(range.buffer) + range.begin;
  return resources_->staging[range.buffer].data() + range.begin;
}

cudaStream_t StepIssuer::stream_of(const Step& step) const {
  return resources_->streams[step.lane.index].get();
}

void StepIssuer::copy(const Step& step) const {
  const bool up = step.kind == StepKind::upload;
  const bool batched = step.mover == Mover::batch && step.transfers.size() > 1 &&
                       !plan_->spec.replay && resources_->can.batched_copies;
  CopyBatch batch;
  for (const auto& [from, to] : step.transfers) {
    const Range& outer = up ? from : to;
    const HostArray* array = outer.space == Space::host ? &arrays_[outer.buffer] : nullptr;
    cudaMemcpyKind kind = up ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost;
    if (array != nullptr && arrays_.on_device(outer.buffer)) kind = cudaMemcpyDeviceToDevice;
    if (array != nullptr && array->pitch() != 0) {
      const std::size_t row = array->row_bytes();
      check(cudaMemcpy2DAsync(address(to), up ? row : array->pitch(), address(from),
                              up ? array->pitch() : row, row, from.bytes / row, kind,
                              stream_of(step)),
            "cudaMemcpy2DAsync");
    } else if (batched) {
      batch.add(address(to), address(from), from.bytes);
    } else {
      copy_async(address(to), address(from), from.bytes, kind, stream_of(step));
    }
  }
  batch.issue(stream_of(step));
}

void StepIssuer::move(const Step& step) const {
  Moves moves{
      .gbps = step.gbps, .one_of_many = plan_->pooled, .upload = step.kind == StepKind::upload};
  for (const auto& [from, to] : step.transfers) {
    if (moves.count == Moves::most) {
      move_by_kernel(moves, stream_of(step));
      moves.count = 0;
    }
    moves.parts[moves.count++] = {address(to), address(from), from.bytes};
  }
  move_by_kernel(moves, stream_of(step));
}

void StepIssuer::copy_on_host(const Transfer& transfer, Mover mover) const {
  const auto& [from, to] = transfer;
  const Range& outer = from.space == Space::host ? from : to;
  const std::size_t row = arrays_[outer.buffer].row_bytes();
  for (std::size_t done = 0, run = 0; done < from.bytes; done += run) {
    run = std::min(from.bytes - done, row == 0 ? SIZE_MAX : row - ((outer.begin + done) % row));
    std::byte* target = address({to.space, to.buffer, to.begin + done});
    const std::byte* source = address({from.space, from.buffer, from.begin + done});
    if (mover == Mover::cached_stores) {
      cached_copy(target, source, run);
    } else {
      streaming_copy(target, source, run);
    }
  }
}

void StepIssuer::launch(const Step& step) const {
  const Piece piece = plan_->chunks[step.chunk];
  const std::vector<Array>& declared = plan_->shape.arrays;
  const bool any_pitched = std::ranges::any_of(declared, &Array::pitched);
  Chunk chunk{.offset = piece.offset,
              .count = piece.count,
              .total = plan_->shape.items,
              .scratch = address(step.views.back()),
              .state = (states_ != nullptr ? *states_ : own_states_).of(step.lane.index)};
  chunk.arrays.reserve(declared.size());
  for (const Array& array : declared) {
    const std::size_t index = chunk.arrays.size();
    Range own = step.views[index];
    own.begin += leading_halo_bytes(array, piece);
    if (array.role == Role::packed) {
      fill_async(address(own), 0, sizeof(unsigned long long), stream_of(step));
      own.begin += packed_header_bytes;
    }
    chunk.arrays.push_back(address(own));
    const bool in_place = own.space == Space::host;
    chunk.mapped |= own.space == Space::staging || (in_place && !arrays_.on_device(index));
    if (any_pitched)
      chunk.pitches.push_back(std::max(array.bytes, in_place ? arrays_[index].pitch() : 0));
  }
  workload_->launch(chunk, stream_of(step));
  if (const cudaError_t status = cudaGetLastError(); status != cudaSuccess) {
    throw CudaError(status, fmt::format("the workload's launch of chunk {}", step.chunk));
  }
}

void StepIssuer::collect(const Step& step) {
  const Stream& stream = resources_->collecting.value();
  auto view = step.views.begin();
  for (std::size_t index = 0; index < plan_->shape.arrays.size(); ++index) {
    const Array& array = plan_->shape.arrays[index];
    if (array.role != Role::packed) continue;
    const std::byte* header = address(*view);
    const std::size_t room = (view++->bytes - packed_header_bytes) / array.value_bytes;
    unsigned long long& count = *resources_->count.data();
    copy_async(&count, header, sizeof(count), cudaMemcpyDeviceToHost, stream.get());
    stream.synchronize();
    if (count > room) {
      throw std::length_error(
          fmt::format("chunk {} says that it produced {} values of '{}', and had room for {}",
                      step.chunk, count, array.name, room));
    }
    if (count == 0) continue;
    const std::size_t bytes = count * array.value_bytes;
    copy_async(arrays_.append(index, bytes), header + packed_header_bytes, bytes, cudaMemcpyDefault,
               stream.get());
    stream.synchronize();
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
