#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

// What makes a row's figures differ from what the same code would get elsewhere.
namespace streamlap {

// Zero where unknown.
struct DeviceState {
  unsigned link_width = 0;
  unsigned widest_link = 0;            // of this card in this slot
  std::uint64_t throttle_reasons = 0;  // NVML's bits
  unsigned processes = 0;              // that compute, this one included
  unsigned graphics_processes = 0;
  unsigned card_lanes = 0;  // in any slot
};

std::vector<std::string> device_distortions(const DeviceState& state);

using Environment = std::function<const char*(const char*)>;

// The streams that can be queued to the GPU independently.
std::size_t connection_limit(const Environment& environment);
std::optional<std::string> attached_profiler(const Environment& environment);
std::vector<std::string> process_distortions(const Environment& environment, bool optimised_build);

}  // namespace streamlap
