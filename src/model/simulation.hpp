#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "streamlap/profile.hpp"

// Times are in microseconds.
namespace streamlap {

// Of `d2h_gbps`, the pace at which a profile's totals are measured: fast enough to fill the link
// beside an upload, and too slow to starve it.
inline constexpr double even_pace_share = 0.6;

enum class Engine : std::uint8_t { h2d, d2h, kernel };

struct Dependency {
  std::size_t operation = 0;
  double delay = 0;
};

struct Operation {
  Engine engine = Engine::kernel;
  std::size_t stream = 0;
  double issued = 0;
  double duration = 0;  // before any bytes move
  double bytes = 0;
  std::vector<Dependency> after;  // earlier operations only
  bool by_kernel = false;         // a kernel moves the bytes, at the rates of mapped memory
  double pace_gbps = 0;           // 0 for full speed

  [[nodiscard]] bool is_kernel() const { return engine == Engine::kernel || by_kernel; }
};

// When the last operation ends. Each engine takes one operation at a time, from a few queues that
// the streams share, and the two directions slow each other while both move bytes. A copy engine
// stays with its queue while that has another copy ready; otherwise the first issued of the ready
// ones starts.
double simulate(const std::vector<Operation>& operations, const MachineProfile& profile);

}  // namespace streamlap
