#include "streamlap/detail/tune/specs_to_try.hpp"

#include <algorithm>
#include <bit>

#include "streamlap/detail/cuda/device.hpp"
#include "streamlap/detail/cuda/kernels.hpp"
#include "streamlap/detail/execute/resident.hpp"
#include "streamlap/detail/model/candidates.hpp"

namespace streamlap {
namespace {

constexpr std::size_t registered_chunks = 8;
constexpr std::size_t probe_bytes = 4 * mebi;

// The link's rate from a brief look, and typical figures for the rest. It only has to rank plans.
MachineProfile rough_profile(std::size_t device_memory) {
  constexpr double copy_us = 2;
  const std::size_t bytes = std::min(probe_bytes, device_memory);
  const PinnedBuffer<std::byte> host(bytes);
  const DeviceBuffer<std::byte> device = allocate_arena(bytes);
  const Stream stream("calibration");
  const auto upload = [&] {
    copy_async(device.data(), host.data(), bytes, cudaMemcpyHostToDevice, stream.get());
  };
  const Microseconds time = median(sample_briefly(
      [&] {
        upload();  // keeps the link busy while the timed one is issued
        return event_time(stream.get(), upload);
      },
      {}));
  const double gbps =
      static_cast<double>(bytes) / std::max(time.count() - copy_us, copy_us) / bytes_per_us_in_gbps;
  const double duplex = 0.8 * gbps;
  return {.copy_engines = device_attribute(cudaDevAttrAsyncEngineCount),
          .h2d_gbps = gbps,
          .d2h_gbps = gbps,
          .duplex_h2d_gbps = duplex,
          .duplex_d2h_gbps = duplex,
          .mapped_h2d_gbps = 0.93 * gbps,
          .mapped_d2h_gbps = 0.93 * gbps,
          .mapped_duplex_gbps = duplex,
          .copy_call_us = 2.5,
          .launch_call_us = 3,
          .event_call_us = 0.7,
          .copy_us = copy_us,
          .launch_us = 1.5,
          .handoff_us = 3,
          .event_us = 3,
          .round_trip_us = 4};
}

PlanSpec within(PlanSpec limits, Schedule schedule, Memory memory, std::size_t chunks = 1) {
  limits.schedule = schedule;
  limits.memory = memory;
  limits.chunks = chunks;
  return limits;
}

Microseconds kernel_time(const Workload& workload, const HostArrays& arrays, const Places& places,
                         std::size_t device_memory) {
  // Arrays on the device are the caller's own, and the kernel would run on them again and again.
  if (std::ranges::count(places, Place::device) != 0) return {};
  return resident_kernel_time(
      workload, arrays, device_memory,
      [](cudaStream_t stream, const Enqueue& enqueue) { return event_time(stream, enqueue); });
}

std::vector<PlanSpec> pinned_specs(const Workload& workload, const HostArrays& arrays,
                                   const TuneRequest& request, const TuneOptions& options,
                                   const PlanSpec& limits) {
  const Places& places = request.placement.places;
  const Microseconds kernel = kernel_time(workload, arrays, places, limits.device_memory);
  const MachineProfile profile =
      options.profile ? *options.profile : rough_profile(limits.device_memory);
  std::vector<PlanSpec> specs;
  // The model knows one frame. Frames that overlap each other need few chunks, or none.
  if (request.frames_in_flight > 1) {
    specs.push_back(within(limits, Schedule::serial, Memory::pinned));
    specs.push_back(within(limits, Schedule::depth, Memory::pinned, 2));
    specs.back().streams = 2;
  }
  for (const Candidate& candidate :
       shortlist(rank_pinned_plans(workload.shape(), limits, profile, kernel, places))) {
    // Another length may need another ring.
    specs.emplace_back(candidate.plan.spec).slots = 0;
  }
  return specs;
}

std::vector<PlanSpec> ordinary_specs(const Shape& shape, const TuneRequest& request,
                                     const TuneOptions& options, const PlanSpec& limits) {
  std::vector<PlanSpec> specs = staged_specs(shape, limits, request.threads);
  if (request.placement.memory == Memory::staged) return specs;
  // Where threads are few, plain copies are the ones to beat, so the budget must reach them.
  specs.insert(request.threads <= 2 ? specs.begin() : specs.end(),
               within(limits, Schedule::serial, Memory::pageable));
  if (capabilities().reads_pageable_memory) {
    specs.insert(specs.begin(), within(limits, Schedule::zero_copy, Memory::mapped));
  }
  const Places& places = request.placement.places;
  if (options.may_register && std::ranges::count(places, Place::usual) == std::ssize(places)) {
    specs.push_back(within(limits, Schedule::engines, Memory::registered, registered_chunks));
  }
  return specs;
}

}  // namespace

std::vector<PlanSpec> specs_to_try(const Workload& workload, const HostArrays& arrays,
                                   const TuneRequest& request, const TuneOptions& options,
                                   const PlanSpec& limits) {
  return starts_pinned(request.placement.memory)
             ? pinned_specs(workload, arrays, request, options, limits)
             : ordinary_specs(workload.shape(), request, options, limits);
}

}  // namespace streamlap
