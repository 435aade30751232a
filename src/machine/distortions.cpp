#include "streamlap/detail/machine/distortions.hpp"

#include <cstdlib>

#include <fmt/format.h>

namespace streamlap {
namespace {

constexpr std::size_t default_connections = 8;
constexpr unsigned max_lanes = 32;  // Linux reports an unknown width as 255

// NVML's reasons for lowered clocks.
constexpr std::uint64_t power_cap = 0x04;
constexpr std::uint64_t hardware_slowdown = 0x08;  // also set with either of the next two
constexpr std::uint64_t hardware_heat = 0x40;
constexpr std::uint64_t power_brake = 0x80;
constexpr std::uint64_t heat = 0x20 | hardware_heat;

std::size_t number_in(const char* value) {
  return value == nullptr ? 0 : std::strtoul(value, nullptr, 10);
}

}  // namespace

std::vector<std::string> device_distortions(const DeviceState& state) {
  std::vector<std::string> found;
  if (state.link_width != 0 && state.link_width < state.widest_link) {
    found.push_back(fmt::format("the PCIe link is narrowed to x{} of x{}", state.link_width,
                                state.widest_link));
  }
  if (state.widest_link != 0 && state.widest_link < state.card_lanes &&
      state.card_lanes <= max_lanes) {
    found.push_back(fmt::format("the card has {} PCIe lanes, but its slot gives it only {}",
                                state.card_lanes, state.widest_link));
  }
  const auto throttled_by = [&](std::uint64_t bits) {
    return (state.throttle_reasons & bits) != 0;
  };
  if (throttled_by(heat)) found.emplace_back("clocks are throttled by heat");
  if (throttled_by(power_cap)) found.emplace_back("clocks are throttled by the power limit");
  if (throttled_by(power_brake))
    found.emplace_back("clocks are throttled by the host's power brake");
  if (throttled_by(hardware_slowdown) && !throttled_by(hardware_heat | power_brake))
    found.emplace_back("clocks are throttled by the hardware, for heat or for power");
  if (state.processes > 1) found.emplace_back("another process is on the GPU");
  if (state.graphics_processes > 0)
    found.emplace_back("a graphics program, such as a desktop, is on the GPU");
  return found;
}

std::size_t connection_limit(const Environment& environment) {
  const std::size_t chosen = number_in(environment("CUDA_DEVICE_MAX_CONNECTIONS"));
  return chosen == 0 ? default_connections : chosen;
}

std::optional<std::string> attached_profiler(const Environment& environment) {
  if (environment("NSYS_PROFILING_SESSION_ID") != nullptr) return "Nsight Systems";
  if (environment("NV_COMPUTE_PROFILER_PERFWORKS_DIR") != nullptr) return "Nsight Compute";
  if (environment("NV_SANITIZER_INJECTION_PORT_BASE") != nullptr) return "Compute Sanitizer";
  if (environment("CUDA_INJECTION64_PATH") != nullptr) return "a profiler";
  return std::nullopt;
}

std::vector<std::string> process_distortions(const Environment& environment, bool optimised_build) {
  std::vector<std::string> found;
  if (number_in(environment("CUDA_LAUNCH_BLOCKING")) != 0) {
    found.emplace_back("CUDA_LAUNCH_BLOCKING=1: overlap is off");
  }
  if (const std::size_t limit = connection_limit(environment); limit < default_connections) {
    found.push_back(fmt::format("CUDA_DEVICE_MAX_CONNECTIONS={}: streams share queues", limit));
  }
  if (const auto profiler = attached_profiler(environment))
    found.push_back(*profiler + " is attached");
  if (!optimised_build) found.emplace_back("this is a debug build");
  return found;
}

}  // namespace streamlap
