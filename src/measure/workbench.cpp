#include "streamlap/detail/measure/workbench.hpp"

#include <cstdlib>

#include <fmt/format.h>

#include "streamlap/detail/cuda/device.hpp"
#include "streamlap/detail/cuda/nvtx.hpp"
#include "streamlap/detail/machine/distortions.hpp"
#include "streamlap/detail/measure/grid.hpp"
#include "streamlap/detail/model/pace.hpp"
#include "streamlap/detail/support/host.hpp"
#include "streamlap/detail/timing/tracer.hpp"
#include "streamlap/errors.hpp"
#include "streamlap/tune.hpp"
#include "streamlap/units.hpp"

namespace streamlap {
namespace {

#ifdef NDEBUG
constexpr bool optimised_build = true;
#else
constexpr bool optimised_build = false;
#endif

std::string dotted(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

}  // namespace

void Workbench::open(RunInfo& run) {
  int driver = 0;
  check(cudaDriverGetVersion(&driver), "cudaDriverGetVersion");
  // Without a driver, the runtime's own error speaks of one that is too old.
  if (driver == 0) throw NoGpu("no usable GPU: no NVIDIA driver is loaded");
  try {
    int count = 0;
    check(cudaGetDeviceCount(&count), "cudaGetDeviceCount");
    for (const int device : options_.devices) {
      if (device >= count)
        throw UsageError(fmt::format("there is no device {}: the last is {}", device, count - 1));
    }
    use_device(options_.devices.front());
    // The first launch, so it also shows a build that has no code for this card.
    static_cast<void>(launches_block());
  } catch (const CudaError& error) {
    throw NoGpu(fmt::format("no usable GPU: {}", error.what()));
  }
  run.gpu = device_properties().name;
  run.driver = nvml_.emplace().driver_version().value_or("for CUDA " + dotted(driver));
  nvml_->identify(run);
  run.cuda = dotted(CUDART_VERSION);
}

std::vector<std::string> Workbench::distortions() {
  std::vector<std::string> found = process_distortions(std::getenv, optimised_build);
  if (nvml_ && !contention_expected_)
    std::ranges::copy(nvml_->distortions(), std::back_inserter(found));
  return found;
}

bool Workbench::usable() {
  const bool healthy = cudaDeviceSynchronize() == cudaSuccess;
  static_cast<void>(cudaGetLastError());
  return healthy;
}

std::string Workbench::calibration_json() { return to_json(profile()); }

std::size_t Workbench::calibration_memory() const {
  // A smaller ring would skip every case for want of a calibration.
  constexpr std::size_t min_memory = 16 * mebi;
  return options_.device_memory == 0 ? 0 : std::max(options_.device_memory, min_memory);
}

const MachineProfile& Workbench::profile() {
  std::optional<MachineProfile>& known = known_profile();
  if (!known) link_tracker_.emplace(known.emplace(calibrate(calibration_memory())));
  return *known;
}

const MachineProfile& Workbench::current_profile() {
  const MachineProfile& first = profile();
  return link_tracker_ ? link_tracker_->update(calibration_memory()) : first;
}

ColdTimer& Workbench::cold_timer() { return cold_timer_ ? *cold_timer_ : cold_timer_.emplace(); }

Problem& Workbench::problem(const std::shared_ptr<const ProblemSpec>& spec) {
  if (problem_ && live_spec_ == spec) return *problem_;
  auto workload = spec->make();
  const std::span<std::byte> memory = pinned_memory(Problem::bytes_for(workload->shape()));
  live_spec_ = spec;
  return problem_.emplace(std::move(workload), memory, options_.take_turns ? &verified() : nullptr);
}

std::span<std::byte> Workbench::pinned_memory(std::size_t bytes) {
  problem_.reset();
  baselines_ = {};
  if (pinned_.size() < bytes) {
    pinned_ = {};
    require_host_memory(bytes);
    try {
      pinned_ = PinnedBuffer<std::byte>(bytes);
    } catch (const CudaError& error) {
      if (error.status() != cudaErrorMemoryAllocation) throw;
      throw Unsupported(fmt::format("needs {} of pinned host memory", format_bytes(bytes)));
    }
  }
  return {pinned_.data(), bytes};
}

std::size_t Workbench::device_memory_limit() const {
  return device_memory_or_most(options_.device_memory);
}

PlanSpec Workbench::limits() const {
  return {.devices = options_.devices.size(),
          .device_memory = options_.device_memory,
          .pinned_memory = options_.pinned_memory};
}

PlanSpec Workbench::with_pace(PlanSpec spec, const Shape& shape) {
  if (paces_downloads(spec)) spec.download_gbps = matching_pace(shape, profile());
  return spec;
}

std::vector<Trace> Workbench::trace(std::size_t passes, const std::function<void()>& work) const
    try {
  if (!options_.trace) throw TracingUnavailable("--no-trace was given");
  if (const auto profiler = attached_profiler(std::getenv))
    throw TracingUnavailable(*profiler + " holds CUPTI");
  const NvtxRange range("traced pass");
  std::vector<Trace> traces = trace_passes(passes, work);
  for (Trace& trace : traces) trace = with_movers_as_copies(std::move(trace));
  return traces;
} catch (const TracingUnavailable& reason) {
  warn(fmt::format("the busy, overlap, limit and kernel resource cells stay empty: {}",
                   reason.what()));
  return {};
}

}  // namespace streamlap
