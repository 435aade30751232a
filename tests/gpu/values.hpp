#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "streamlap/streamlap.hpp"
#include "tests/gpu/test_kernels.hpp"

namespace streamlap::testing {

using Values = std::vector<Value>;

Values noise(std::size_t count, unsigned seed = 1);

// What `Blend` gives for whole arrays of one column.
Values blended(const Values& in, Value gain, std::size_t reach = 0, const Values& table = {});

enum class Where : std::uint8_t { pinned, pageable, device, read_only, managed };
inline constexpr std::array writable_places{Where::pinned, Where::pageable, Where::device};

// A copy of some values in any kind of memory.
class Placed {
 public:
  Placed(Where where, const Values& values);
  Placed(Where where, std::size_t count) : Placed(where, Values(count)) {}

  [[nodiscard]] std::span<Value> span() const { return span_; }
  [[nodiscard]] std::span<const Value> input() const { return span_; }
  [[nodiscard]] Values read() const;

 private:
  std::shared_ptr<void> memory_;
  std::span<Value> span_;
};

// The launch of a pipeline of an `In`, an `Out` and a gain.
inline void scale(Launch at, Span<const Value> in, Span<Value> out, Value gain) {
  enqueue(Blend{as_column(in), as_column(out), gain}, at.stream);
}

using ScaleLaunch = std::function<void(Launch, Span<const Value>, Span<Value>, Value)>;
using Scaler = Pipeline<In<Value>, Out<Value>, ScaleLaunch, PipelineOptions>;

// Tests have no use for a good choice.
inline constexpr Microseconds brief_tuning{2000};

inline Scaler scaler(std::size_t most_items, ScaleLaunch launch = scale,
                     PipelineOptions options = {.time_budget = brief_tuning}) {
  return Scaler(most_items, In<Value>("in"), Out<Value>("out"), std::move(launch),
                std::move(options));
}

}  // namespace streamlap::testing
