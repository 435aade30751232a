#include <numeric>

#include "kernels/noise.hpp"
#include "streamlap/cuda.hpp"
#include "streamlap/spec.hpp"
#include "tests/gpu/every_role.hpp"

namespace streamlap::testing {
namespace {

using Value = std::uint32_t;
enum ArrayIndex : std::uint8_t { input, sums, table, values };

__host__ __device__ Value addend(const Value* own_input, const Value* entries, std::size_t item,
                                 std::size_t items) {
  return (item > 0 ? own_input[-1] : 0) + (item + 1 < items ? own_input[1] : 0) +
         entries[item % EveryRole::table_size];
}

__global__ void update(const Value* inputs, const Value* entries, Value* own, Value* sum,
                       Piece piece, std::size_t items) {
  for (std::size_t i = threadIdx.x; i < piece.count; i += blockDim.x) {
    own[i] += addend(inputs + i, entries, piece.offset + i, items);
    atomicAdd(sum, own[i]);
  }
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
  update<<<1, 128, 0, stream>>>(chunk.array<Value>(input), chunk.array<Value>(table),
                                chunk.array<Value>(values), chunk.array<Value>(sums),
                                {chunk.offset, chunk.count}, chunk.total);
}

void EveryRole::finish(const HostArrays& results) {
  const auto parts = results[sums].as<Value>();
  sum_ = std::accumulate(parts.begin(), parts.end(), Value{0});
}

void EveryRole::fill(const HostArrays& inputs) const {
  for (const ArrayIndex array : {input, table, values}) {
    for (std::size_t i = 0; Value& value : inputs[array].as<Value>())
      value = static_cast<Value>(kernels::noise_bits(array, i++));
  }
}

void EveryRole::verify(const HostArrays& inputs, const HostArrays& results) const {
  const auto actual = results[values].as<Value>();
  expect_values("values", actual, [&](std::size_t i) {
    return inputs[values].as<Value>()[i] +
           addend(&inputs[input].as<Value>()[i], inputs[table].as<Value>().data(), i, items_);
  });
  expect_values("sum", std::span(&sum_, 1), [&](std::size_t) {
    return std::accumulate(actual.begin(), actual.end(), Value{0});
  });
}

}  // namespace streamlap::testing
