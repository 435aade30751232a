#include "tests/gpu/every_role.hpp"

#include <numeric>

#include "tests/gpu/values.hpp"

namespace streamlap::testing {
namespace {

enum ArrayIndex : std::uint8_t { input, sums, table, values };

Values copy_of(const HostArray& array) {
  return {array.as<Value>().begin(), array.as<Value>().end()};
}

}  // namespace

Shape EveryRole::shape() const {
  return {items_,
          {{"input", Role::in, sizeof(Value), 1},
           {"sums", Role::partial, sizeof(Value)},
           {"table", Role::shared, table_size * sizeof(Value)},
           {"values", Role::in_out, sizeof(Value)}}};
}

void EveryRole::launch(const Chunk& chunk, cudaStream_t stream) const {
  fill_async(chunk.array<Value>(sums), 0, sizeof(Value), stream);
  const std::size_t before = chunk.offset > 0 ? 1 : 0;
  const std::size_t after = chunk.offset + chunk.count < chunk.total ? 1 : 0;
  enqueue(Blend{.in = as_column<const Value>(
                    {chunk.array<Value>(input) - before, before + chunk.count + after}),
                .out = as_column<Value>({chunk.array<Value>(values), chunk.count}),
                .reach = 1,
                .before = before,
                .table = {chunk.array<Value>(table), table_size},
                .offset = chunk.offset,
                .accumulates = true,
                .total = chunk.array<Value>(sums)},
          stream);
}

void EveryRole::finish(const HostArrays& results) {
  const auto parts = results[sums].as<Value>();
  sum_ = std::accumulate(parts.begin(), parts.end(), Value{0});
}

void EveryRole::fill(const HostArrays& inputs) const {
  for (const ArrayIndex array : {input, table, values}) {
    const auto filled = inputs[array].as<Value>();
    std::ranges::copy(noise(filled.size(), array), filled.begin());
  }
}

void EveryRole::verify(const HostArrays& inputs, const HostArrays& results) const {
  const auto actual = results[values].as<Value>();
  const Values added = blended(copy_of(inputs[input]), 1, 1, copy_of(inputs[table]));
  expect_values("values", actual,
                [&](std::size_t i) { return inputs[values].as<Value>()[i] + added[i]; });
  expect_values("sum", std::span(&sum_, 1), [&](std::size_t) {
    return std::accumulate(actual.begin(), actual.end(), Value{0});
  });
}

}  // namespace streamlap::testing
