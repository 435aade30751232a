#pragma once

#include "kernels/pixel_loss/arithmetic.cuh"

// Blocks that share a sample exchange partial sums through a workspace in global memory. A value's
// lowest bit is a parity, which flips each time that its place is reused. So an entry is its own
// ready flag, and the exchange needs no counter and no fence.
namespace streamlap::kernels::loss {

__device__ inline unsigned parity_of(float value) { return __float_as_uint(value) & 1U; }
__device__ inline unsigned parity_of(double value) { return __double_as_longlong(value) & 1U; }

__device__ inline float with_parity(float value, unsigned parity) {
  return __uint_as_float((__float_as_uint(value) & ~1U) | parity);
}
__device__ inline double with_parity(double value, unsigned parity) {
  return __longlong_as_double((__double_as_longlong(value) & ~1LL) | parity);
}

// Two floats are stored as one atomic word, but two doubles can become visible separately.
template <class T>
__device__ bool has_arrived(ByClass<T> sums, unsigned parity) {
  return parity_of(sums.negative) == parity &&
         (sizeof(T) == 4 || parity_of(sums.positive) == parity);
}
template <class T>
__device__ ByClass<T> with_parity(ByClass<T> sums, unsigned parity) {
  return {with_parity(sums.negative, parity),
          sizeof(T) == 4 ? sums.positive : with_parity(sums.positive, parity)};
}

__device__ inline void store_relaxed(ByClass<float>* entry, ByClass<float> sums) {
  asm volatile(
      "{ .reg .b64 both; mov.b64 both, {%1, %2}; st.relaxed.gpu.global.b64 [%0], both; }" ::"l"(
          entry),
      "f"(sums.negative), "f"(sums.positive));
}

__device__ inline void store_relaxed(ByClass<double>* entry, ByClass<double> sums) {
  asm volatile("st.relaxed.gpu.global.v2.f64 [%0], {%1, %2};" ::"l"(entry), "d"(sums.negative),
               "d"(sums.positive));
}

__device__ inline void load_relaxed(ByClass<float>& sums, const ByClass<float>* entry) {
  asm volatile("{ .reg .b64 both; ld.relaxed.gpu.global.b64 both, [%2]; mov.b64 {%0, %1}, both; }"
               : "=f"(sums.negative), "=f"(sums.positive)
               : "l"(entry));
}

__device__ inline void load_relaxed(ByClass<double>& sums, const ByClass<double>* entry) {
  asm volatile("ld.relaxed.gpu.global.v2.f64 {%0, %1}, [%2];"
               : "=d"(sums.negative), "=d"(sums.positive)
               : "l"(entry));
}

template <class T>
__device__ void publish(ByClass<T>* entry, ByClass<T> sums, unsigned parity) {
  store_relaxed(entry, with_parity(sums, parity));
}

// Polls `count` entries, which lie `step` apart, until all are published. The rest of `sums` become
// zeros. All lanes of a warp call it and return together: otherwise the compiler would guard every
// later shuffle against divergence.
template <int step, int max_count, class T>
__device__ void poll(ByClass<T> (&sums)[max_count], const ByClass<T>* entries, int count,
                     unsigned parity) {
#pragma unroll
  for (int i = 0; i < max_count; ++i)
    sums[i] = with_parity(ByClass<T>{}, i < count ? parity ^ 1U : parity);
  for (bool waiting = true; waiting; waiting = warp_any(waiting)) {
#pragma unroll
    for (int i = 0; i < max_count; ++i) {
      if (!has_arrived(sums[i], parity)) load_relaxed(sums[i], entries + (i * step));
    }
    waiting = false;
#pragma unroll
    for (const ByClass<T>& entry : sums) waiting |= !has_arrived(entry, parity);
  }
#pragma unroll
  for (ByClass<T>& entry : sums) entry = with_parity(entry, 0);
}

// The sum of such entries, in a fixed order.
template <int step, int max_count, class T>
__device__ ByClass<T> poll_and_sum(const ByClass<T>* entries, int count, unsigned parity) {
  ByClass<T> sums[max_count];
  poll<step>(sums, entries, count, parity);
#pragma unroll
  for (int i = 1; i < max_count; ++i) sums[0] += sums[i];
  return sums[0];
}

}  // namespace streamlap::kernels::loss
