#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "streamlap/detail/model/limit.hpp"
#include "streamlap/plan.hpp"

namespace streamlap {

enum class ActivityKind : std::uint8_t { h2d, kernel, d2h, device_copy, memset };

struct KernelResources {
  int registers = 0;
  int block_threads = 0;
  int shared_static_bytes = 0;
  int shared_dynamic_bytes = 0;
};

// One thing that a GPU did, by its own clock.
struct Activity {
  ActivityKind kind = ActivityKind::kernel;
  std::uint64_t start_ns = 0;
  std::uint64_t end_ns = 0;
  unsigned device = 0;
  unsigned stream = 0;
  std::string name;
  std::size_t bytes = 0;
  KernelResources resources;

  [[nodiscard]] Microseconds length() const {
    return std::chrono::duration<double, std::nano>(end_ns - start_ns);
  }
};

using Trace = std::vector<Activity>;

// Our kernels that move data become the copies that they are, and those that only raise a flag go.
Trace with_movers_as_copies(Trace trace);

// As docs/method.md defines them.
struct Overlap {
  BusyTimes busy;
  Microseconds busy_union{};
  Microseconds copy_compute{};
  std::optional<double> compute_overlap;
  std::optional<double> overlap;
};

Overlap overlap_of(std::span<const Activity> trace);

// What a pipeline's parts take alone.
struct Floors {
  Microseconds link{};
  Microseconds kernel{};
};

// The `limit` of a plan that was traced so, and that takes `time`.
std::string_view limit_of(const Plan& plan, const Overlap& traced, const Floors& floors,
                          Microseconds time);

}  // namespace streamlap
