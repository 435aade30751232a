#include "streamlap/detail/measure/distortions.hpp"

#include <cstdlib>

#include <fmt/format.h>

namespace streamlap {
namespace {

constexpr std::size_t default_connections = 8;
constexpr std::uint64_t power_cap = 0x04 | 0x80;
constexpr std::uint64_t heat = 0x20 | 0x40;
constexpr std::uint64_t hardware_slowdown = 0x08;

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
  if ((state.throttle_reasons & heat) != 0) {
    found.emplace_back("clocks are throttled by heat");
  } else if ((state.throttle_reasons & (power_cap | hardware_slowdown)) != 0) {
    found.emplace_back("clocks are throttled by the power limit");
  }
  if (state.processes > 1) found.emplace_back("another process is on the GPU");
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
