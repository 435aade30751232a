#pragma once

#include <optional>
#include <string_view>

#include "streamlap/detail/support/sampling.hpp"

namespace streamlap {

struct BusyTimes {
  Microseconds h2d{};
  Microseconds kernel{};
  Microseconds d2h{};
};

// The `limit` of docs/method.md. `any_busy` is the time in which at least one engine is busy;
// without it, the stages are taken to run in turn.
inline std::string_view limit_of(const BusyTimes& busy, Microseconds total, bool host_dominates,
                                 std::optional<Microseconds> any_busy = {}) {
  constexpr double limiting_share = 0.7;
  const Microseconds busiest = std::max({busy.h2d, busy.kernel, busy.d2h});
  if (busiest < limiting_share * total) {
    if (host_dominates) return "host";
    const Microseconds covered = any_busy.value_or(busy.h2d + busy.kernel + busy.d2h);
    return covered < limiting_share * total ? "launch" : "serial";
  }
  if (busiest == busy.h2d) return "h2d";
  return busiest == busy.d2h ? "d2h" : "kernel";
}

}  // namespace streamlap
