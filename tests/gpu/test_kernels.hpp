#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "streamlap/arrays.hpp"

// Kernels for the tests that run both on a GPU and on the fake one.
namespace streamlap::testing {

using Value = std::uint32_t;

// Each output is `gain` times the sum of its input and the inputs `reach` rows above and below,
// plus an entry of the table.
struct Blend {
  Rows<const Value> in;
  Rows<Value> out;
  Value gain = 1;
  std::size_t reach = 0;
  std::size_t before = 0;  // rows of `in` above the first of `out`
  Span<const Value> table;
  std::size_t offset = 0;  // of the first row of `out`, in the whole
  bool accumulates = false;
  Value* total = nullptr;  // to which every output is added

  [[nodiscard]] std::size_t threads() const { return out.count * out.width; }
  __host__ __device__ void operator()(std::size_t thread) const {
    const std::size_t row = thread / out.width;
    const std::size_t column = thread % out.width;
    const std::size_t own = before + row;
    Value sum = in[own][column];
    if (reach != 0 && own >= reach) sum += in[own - reach][column];
    if (reach != 0 && own + reach < in.count) sum += in[own + reach][column];
    sum = (gain * sum) + (table.empty() ? 0 : table[(offset + row) % table.size()]);
    out[row][column] = sum += accumulates ? out[row][column] : 0;
    if (total == nullptr) return;
#ifdef __CUDA_ARCH__
    atomicAdd(total, sum);
#else
    *total += sum;
#endif
  }
};

// Keeps the multiples of `divisor`, in their order.
struct KeepMultiples {
  Span<const Value> in;
  PackedSpan<Value> kept;
  Value divisor = 1;
  unsigned long long miscount = 0;

  [[nodiscard]] static std::size_t threads() { return 1; }
  __host__ __device__ void operator()(std::size_t /*thread*/) const {
    for (const Value value : in) {
      if (value % divisor == 0) kept.values[(*kept.count)++] = value;
    }
    *kept.count += miscount;
  }
};

// Adds `addend` to each input.
struct Shift {
  Span<const float> in;
  Span<float> out;
  float addend = 0;

  [[nodiscard]] std::size_t threads() const { return out.size(); }
  __host__ __device__ void operator()(std::size_t i) const { out[i] = in[i] + addend; }
};

void enqueue(const Blend& kernel, cudaStream_t stream);
void enqueue(const KeepMultiples& kernel, cudaStream_t stream);
void enqueue(const Shift& kernel, cudaStream_t stream);

// A launch that the runtime refuses.
void enqueue_too_large_a_block(cudaStream_t stream);

// Each value as a row of its own.
template <class T>
Rows<T> as_column(Span<T> values) {
  return {values.data(), values.size(), 1, sizeof(T)};
}

}  // namespace streamlap::testing
