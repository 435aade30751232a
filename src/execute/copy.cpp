#include "streamlap/copy.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <stdexcept>

#include <fmt/format.h>

#include "streamlap/detail/execute/plan_runner.hpp"
#include "streamlap/detail/model/rules_of_thumb.hpp"
#include "streamlap/detail/plan/layout.hpp"

namespace streamlap {
namespace {

// Below this, waking the threads costs more than they gain.
constexpr std::size_t least_staged = 2 * mebi;
// One plan then serves every full window of a long copy.
constexpr std::size_t window = 512 * mebi;

class NoWork : public Workload {
 public:
  [[nodiscard]] Shape shape() const override { return {}; }
  void launch(const Chunk& /*chunk*/, cudaStream_t /*stream*/) const override {}
};

// Runs a `pieces` plan of one chunk, whose arena is the caller's device memory.
class Copier {
 public:
  void copy(std::byte* device, const HostArray& host, Role role) {
    const Shape shape{host.bytes(), {{"host", role, 1}}};
    std::shared_ptr<const Plan>& plan = plans_[role];
    if (!plan || plan->shape != shape) {
      plan = std::make_shared<const Plan>(
          make_plan(shape, copying_spec(host.bytes(), usable_cores())));
    }
    runner_.borrow_arena(device);
    runner_.load(plan);
    slots_id_ = allocation_id(slots_ = runner_.resources().staging.front().data());
    runner_.issue({host});
    runner_.wait();
  }

  // `cudaDeviceReset` takes streams and memory away, and their handles must not be used again.
  [[nodiscard]] bool was_reset() const {
    return slots_ != nullptr && allocation_id(slots_) != slots_id_;
  }

 private:
  NoWork workload_;
  PlanRunner runner_{workload_, {}};
  std::map<Role, std::shared_ptr<const Plan>> plans_;
  const void* slots_ = nullptr;
  unsigned long long slots_id_ = 0;
};

struct DeviceCopier {
  std::mutex in_use;
  Copier* copier = nullptr;  // never destroyed: at exit, CUDA may have gone first
};

DeviceCopier& copier_of_current_device() {
  static std::mutex finding;
  static auto& copiers = *new std::map<int, DeviceCopier>;
  const int device = current_device();
  const std::scoped_lock lock(finding);
  return copiers[device];
}

void require_ends(const HostArray& device, const HostArray& host, bool up) {
  if (device.bytes() != host.bytes()) {
    throw std::invalid_argument(fmt::format("the device array has {} bytes, and the host array {}",
                                            device.bytes(), host.bytes()));
  }
  if (device.pitch() != 0 || host.pitch() != 0) {
    throw std::invalid_argument("an array has gaps between its rows");
  }
  if (!(up ? device : host).writable()) throw std::invalid_argument("the destination is const");
  if (device.bytes() == 0) return;
  if (locate(device.data(), 1) != Location::device) {
    throw std::invalid_argument("the device array is not on the current device");
  }
  if (locate(host.data(), 1) >= Location::device) {
    throw std::invalid_argument("the host array is on a device");
  }
}

void copy(const HostArray& device, const HostArray& host, Role role, cudaStream_t after) {
  const bool up = role == Role::in;
  require_ends(device, host, up);
  const bool staged = host.bytes() >= least_staged && usable_cores() > 1 &&
                      locate(host.data(), host.bytes()) == Location::ordinary &&
                      !capabilities().reads_pageable_memory;
  // The plan's pieces are laid out for an aligned arena.
  const std::size_t plain =
      staged ? -reinterpret_cast<std::uintptr_t>(device.data()) % array_alignment : host.bytes();
  if (plain != 0) {
    copy_async((up ? device : host).data(), (up ? host : device).data(), plain,
               up ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost, after);
  }
  synchronize_stream(after);
  if (!staged) return;

  auto& [in_use, copier] = copier_of_current_device();
  const std::scoped_lock lock(in_use);
  if (copier == nullptr || copier->was_reset()) copier = new Copier;
  for (std::size_t done = plain; done < host.bytes(); done += window) {
    copier->copy(device.at(done),
                 host.moved_to(host.at(done)).first(std::min(window, host.bytes() - done)), role);
  }
}

}  // namespace

void upload(const HostArray& device, const HostArray& host, cudaStream_t after) {
  copy(device, host, Role::in, after);
}

void download(const HostArray& host, const HostArray& device, cudaStream_t after) {
  copy(device, host, Role::out, after);
}

}  // namespace streamlap
