#include "streamlap/detail/tune/sample_runs.hpp"

#include <algorithm>
#include <cstring>

#include "streamlap/detail/execute/placement.hpp"
#include "streamlap/detail/support/sampling.hpp"

namespace streamlap {
namespace {

// The bytes of a written array that belong to these items.
Piece written_bytes(const Array& array, Piece items) {
  if (stays_resident(array.role)) return {0, array.bytes};
  return {array.role == Role::packed ? 0 : items.offset * array.bytes, items.count * array.bytes};
}

void repeat_half(const Array& array, const Chunk& chunk, std::byte* own, SampleRuns::Half half,
                 cudaStream_t stream) {
  const auto signed_size = [](std::size_t size) { return static_cast<std::ptrdiff_t>(size); };
  const std::ptrdiff_t cut = signed_size(chunk.count / 2);
  const std::ptrdiff_t halo = signed_size(array.halo);
  const std::ptrdiff_t begin = -signed_size(std::min(array.halo, chunk.offset));
  const std::ptrdiff_t end =
      signed_size(std::min(chunk.count + array.halo, chunk.total - chunk.offset));
  const bool first = half == SampleRuns::Half::first;
  const std::ptrdiff_t items = std::min(cut, first ? end - cut - halo : cut - halo - begin);
  if (items <= 0) return;
  const std::ptrdiff_t bytes = signed_size(array.bytes);
  copy_async(own + ((first ? cut + halo : cut - halo - items) * bytes),
             own + ((first ? 0 : cut) * bytes), items * bytes, cudaMemcpyDefault, stream);
}

void launch_sample(const Subject& subject, const SampleRuns::Sample& sample, const Chunk& chunk,
                   cudaStream_t stream, Outputs& outputs) {
  for (std::size_t index = 0; const Array& array : subject.shape.arrays) {
    auto* own = chunk.array<std::byte>(index++);
    if (array.role == Role::out || array.role == Role::partial) {
      fill_async(own, static_cast<int>(sample.poison),
                 array.bytes * (array.role == Role::out ? chunk.count : 1), stream);
    } else if (sample.repeated != SampleRuns::Half::neither && is_partitioned(array.role)) {
      repeat_half(array, chunk, own, sample.repeated, stream);
    }
  }
  if (!sample.timed) return subject.launch(chunk, stream);
  synchronize_stream(stream);
  const Microseconds time = host_time([&] {
    subject.launch(chunk, stream);
    synchronize_stream(stream);
  });
  outputs.shortest_launch = std::min(outputs.shortest_launch, time);
  outputs.all_launches += time;
}

void keep_results(const Shape& shape, const HostArrays& results, Outputs& outputs) {
  for (auto result = results.begin(); const Array& array : shape.arrays) {
    std::vector<std::byte>& kept = outputs.arrays.emplace_back();
    if (array.role == Role::partial && array.combine != nullptr) {
      kept.resize(array.bytes);
      combine_entries(array, *result, kept.data(), false);
    } else if (array.role != Role::partial && is_written(array.role)) {
      const Piece bytes = written_bytes(array, outputs.items);
      const std::byte* first = result->at(bytes.offset);
      kept.assign(first, first + (array.role == Role::packed ? result->bytes() : bytes.count));
    }
    ++result;
  }
}

}  // namespace

void combine_entries(const Array& array, const HostArray& entries, std::byte* total,
                     bool has_begun) {
  if (!has_begun) std::memcpy(total, entries.data(), array.bytes);
  for (std::size_t at = has_begun ? 0 : array.bytes; at < entries.bytes(); at += array.bytes)
    array.combine(total, entries.at(at), array.bytes);
}

Outputs SampleRuns::run(const Subject& subject, const Sample& sample) {
  std::size_t room = 0;
  for (const Array& array : subject.shape.arrays) {
    if (is_written(array.role) && array.role != Role::partial)
      room += aligned_size(written_bytes(array, sample.items).count);
  }
  // Freeing waits for the whole device.
  if (private_.size() < room) private_ = PinnedBuffer<std::byte>(std::max(room, 16 * kibi));

  HostArrays arrays = subject.arrays;
  Places places = subject.places;
  std::byte* next = private_.data();
  bool staged = false;
  auto given = arrays.begin();
  for (auto place = places.begin(); const Array& array : subject.shape.arrays) {
    if (array.role != Role::partial && is_written(array.role)) {
      const Piece bytes = written_bytes(array, sample.items);
      const HostArray own(std::span(next, bytes.count));
      if (goes_up(array.role)) {
        copy_array_async(own, given->part(bytes.offset, bytes.count), stream_.get());
        stream_.synchronize();
      }
      // As if it were the whole array, of which the plan touches only these items.
      *given = own.moved_to(next - bytes.offset).first(given->bytes());
      *place = Place::pinned;
      next += aligned_size(bytes.count);
    } else if (sample.repeated != Half::neither && array.role == Role::in &&
               *place == Place::device) {
      *place = Place::copied;
    }
    staged |= *place++ == Place::pageable;
    if (array.role != Role::partial) ++given;
  }

  const Memory pinned = sample.mapped ? Memory::mapped : Memory::pinned;
  const PlanSpec spec{.schedule = sample.mapped ? Schedule::zero_copy : Schedule::depth,
                      .memory = staged ? Memory::staged : pinned,
                      .chunks = sample.chunks,
                      .pinned_memory = subject.limits.pinned_memory};
  Outputs outputs{sample.items};
  const ChunkLaunch wrapped = [&](Chunk chunk, cudaStream_t stream) {
    chunk.sample = sample.items;
    launch_sample(subject, sample, chunk, stream, outputs);
  };
  runner_.load(std::make_shared<const Plan>(make_plan(subject.shape, spec, places, sample.items)),
               subject.make_state, sample.items.count);
  runner_.issue(arrays, places, wrapped);
  runner_.wait();

  keep_results(subject.shape, runner_.results(), outputs);
  return outputs;
}

Outputs SampleRuns::read(const Subject& subject, Piece items, bool (*wanted)(Role)) {
  Outputs found{items};
  auto given = subject.arrays.begin();
  for (auto place = subject.places.begin(); const Array& array : subject.shape.arrays) {
    std::vector<std::byte>& kept = found.arrays.emplace_back();
    if (is_partitioned(array.role) && wanted(array.role)) {
      const HostArray own = given->part(items.offset * array.bytes, items.count * array.bytes);
      kept.resize(own.bytes());
      if (*place < Place::device) {
        fill_cached(own, 0, kept);
      } else {
        copy_array_async(kept, own, stream_.get());
        stream_.synchronize();
      }
    }
    ++place;
    if (array.role != Role::partial) ++given;
  }
  return found;
}

}  // namespace streamlap
