#pragma once

#include <string_view>

#include "streamlap/detail/support/sampling.hpp"

namespace streamlap {

struct BusyTimes {
  Microseconds h2d{};
  Microseconds kernel{};
  Microseconds d2h{};
};

// The `limit` of docs/method.md.
inline std::string_view limit_of(const BusyTimes& busy, Microseconds total, bool host_dominates) {
  constexpr double limiting_share = 0.7;
  const Microseconds busiest = std::max({busy.h2d, busy.kernel, busy.d2h});
  if (busiest < limiting_share * total) return host_dominates ? "host" : "launch";
  if (busiest == busy.h2d) return "h2d";
  return busiest == busy.d2h ? "d2h" : "kernel";
}

}  // namespace streamlap
