#include "streamlap/detail/verify/problem.hpp"

#include <algorithm>
#include <utility>

#include "streamlap/detail/cuda/device.hpp"
#include "streamlap/detail/plan/layout.hpp"
#include "streamlap/detail/staging/pool.hpp"
#include "streamlap/detail/support/host.hpp"
#include "streamlap/detail/support/parallel.hpp"
#include "streamlap/detail/tune/sample_runs.hpp"

namespace streamlap {
namespace {

bool is_updated(Role role) { return goes_up(role) && comes_down(role); }

}  // namespace

std::size_t Problem::bytes_for(const Shape& shape) {
  std::size_t bytes = 0;
  for (const Array& array : shape.arrays) bytes += aligned_size(host_bytes(shape, array));
  return bytes;
}

Problem::Problem(std::unique_ptr<VerifiedWorkload> workload, std::span<std::byte> pinned,
                 VerifiedDigests* verified)
    : workload_(std::move(workload)),
      shape_(workload_->shape()),
      pinned_(pinned),
      verified_(verified),
      starts_(shape_.arrays.size()) {
  std::size_t next = 0;
  for (const Role role : {Role::in, Role::shared, Role::carried, Role::in_out, Role::state,
                          Role::out, Role::partial, Role::packed}) {
    if (role == Role::in_out) downloads_start_ = next;
    for (std::size_t index = 0; index < starts_.size(); ++index) {
      if (shape_.arrays[index].role != role) continue;
      starts_[index] = next;
      next += aligned_size(host_bytes(shape_, shape_.arrays[index]));
    }
  }
  for (std::size_t index = 0; index < starts_.size(); ++index) {
    const std::span<std::byte> array = array_in(Memory::pinned, index);
    if (is_updated(shape_.arrays[index].role)) {
      require_host_memory(array.size());
      inputs_.emplace_back(originals_.emplace_back(array.size()));
    } else {
      inputs_.emplace_back(array);
    }
  }
  workload_->fill(inputs_);
  restore(Memory::pinned);
}

std::span<std::byte> Problem::array_in(Memory memory, std::size_t index) {
  if (!starts_pinned(memory) && !pageable_) {
    require_host_memory(pinned_.size());
    pageable_ = std::make_unique_for_overwrite<std::byte[]>(pinned_.size());
    parallel_copy({pageable_.get(), pinned_.size()}, pinned_);
  }
  return {(starts_pinned(memory) ? pinned_.data() : pageable_.get()) + starts_[index],
          host_bytes(shape_, shape_.arrays[index])};
}

HostArrays Problem::arrays(Memory memory) {
  HostArrays arrays;
  for (std::size_t index = 0; index < starts_.size(); ++index) {
    if (shape_.arrays[index].role != Role::partial) arrays.emplace_back(array_in(memory, index));
  }
  return arrays;
}

void Problem::restore(Memory memory) {
  for (std::size_t index = 0; index < starts_.size(); ++index) {
    if (is_updated(shape_.arrays[index].role))
      parallel_copy(array_in(memory, index), inputs_[index].as<std::byte>());
  }
}

void Problem::poison(Memory memory, const Resources& resources) {
  for (std::size_t index = 0; index < starts_.size(); ++index) {
    const Role role = shape_.arrays[index].role;
    if (role == Role::out || role == Role::packed)
      parallel_fill(array_in(memory, index), poison_byte);
  }
  for (const auto& buffer : resources.partials) parallel_fill(buffer, poison_byte);
  for (std::size_t device = 0; const auto& arena : resources.arenas) {
    const ContextScope scope(resources.contexts[device++]);
    if (memory == Memory::staged) StagingPool::fill_idle_rings(poison_byte);
    if (arena.size() != 0)
      fill_async(arena.data(), static_cast<int>(poison_byte), arena.size(), nullptr);
    synchronize_device();
  }
}

void Problem::verify(const HostArrays& entries) const {
  HostArrays results = entries;
  std::vector<std::vector<std::byte>> totals;
  for (auto result = results.begin(); const Array& array : shape_.arrays) {
    if (array.combine != nullptr) {
      combine_entries(array, *result, totals.emplace_back(array.bytes).data(), false);
      *result = totals.back();
    }
    ++result;
  }
  const auto against_reference = [&] { workload_->verify(inputs_, results); };
  if (verified_ == nullptr) return against_reference();
  std::vector<std::span<const std::byte>> arrays;
  for (std::size_t index = 0; index < starts_.size(); ++index) {
    // The results include the other inputs.
    if (is_updated(shape_.arrays[index].role))
      arrays.emplace_back(inputs_[index].as<const std::byte>());
  }
  for (const HostArray& array : results) arrays.emplace_back(array.as<const std::byte>());
  verified_->verify_if_new(arrays, against_reference);
}

}  // namespace streamlap
