#pragma once

#include <cuda/std/limits>

#include "kernels/launch.cuh"

// Tiles of one sample exchange partial sums through a board in global memory. An empty entry has
// all bits set, so an entry is its own ready flag and the exchange needs no counter and no fence.
namespace streamlap::kernels::loss {

inline constexpr std::uint32_t empty_word = 0xFFFFFFFFU;

template <class T>
struct alignas(8) ByClass {
  T negative;
  T positive;

  __device__ T of(bool is_positive) const { return is_positive ? positive : negative; }
  __device__ ByClass& operator+=(const ByClass& other) {
    negative += other.negative;
    positive += other.positive;
    return *this;
  }
};

__device__ inline bool is_empty(float value) { return __float_as_uint(value) == empty_word; }
__device__ inline bool is_empty(double value) { return __double_as_longlong(value) == -1; }

// A NaN from the input can have all bits set, and its readers would wait for ever.
template <class T>
__device__ T postable(T value) {
  return is_empty(value) ? cuda::std::numeric_limits<T>::quiet_NaN() : value;
}

__device__ inline void post(ByClass<float>* entry, ByClass<float> sums) {
  asm volatile("st.relaxed.gpu.global.v2.f32 [%0], {%1, %2};" ::"l"(entry),
               "f"(postable(sums.negative)), "f"(postable(sums.positive)));
}

__device__ inline void post(ByClass<double>* entry, ByClass<double> sums) {
  asm volatile("st.relaxed.gpu.global.v2.f64 [%0], {%1, %2};" ::"l"(entry),
               "d"(postable(sums.negative)), "d"(postable(sums.positive)));
}

__device__ inline void peek(ByClass<float>& sums, const ByClass<float>* entry) {
  asm volatile("ld.relaxed.gpu.global.v2.f32 {%0, %1}, [%2];"
               : "=f"(sums.negative), "=f"(sums.positive)
               : "l"(entry));
}

__device__ inline void peek(ByClass<double>& sums, const ByClass<double>* entry) {
  asm volatile("ld.relaxed.gpu.global.v2.f64 {%0, %1}, [%2];"
               : "=d"(sums.negative), "=d"(sums.positive)
               : "l"(entry));
}

// Waits for entries `first`, `first + step` and so on below `end`, and adds them in that order.
template <class T>
__device__ ByClass<T> collect(const ByClass<T>* entries, unsigned first, unsigned step,
                              unsigned end) {
  constexpr int in_flight = 8;
  ByClass<T> total{};
#pragma unroll 1
  for (; first < end; first += in_flight * step) {
    ByClass<T> batch[in_flight] = {};
#pragma unroll
    for (int i = 0; i < in_flight; ++i) {
      if (first + (i * step) < end) peek(batch[i], entries + first + (i * step));
    }
    for (bool waiting = true; waiting;) {
      waiting = false;
#pragma unroll
      for (int i = 0; i < in_flight; ++i) {
        if (!is_empty(batch[i].negative) && !is_empty(batch[i].positive)) continue;
        peek(batch[i], entries + first + (i * step));
        waiting = true;
      }
    }
#pragma unroll
    for (int i = 1; i < in_flight; ++i) batch[0] += batch[i];
    total += batch[0];
  }
  return total;
}

template <class T>
__device__ T sum_over_warp(T value) {
#pragma unroll
  for (int distance = warp_size / 2; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(whole_warp, value, distance);
  }
  return value;
}

}  // namespace streamlap::kernels::loss
