#pragma once

#include <cuda/std/limits>

#include "kernels/pixel_loss/values.cuh"

// Tiles of one sample exchange partial sums through a board in global memory. An empty entry has
// all bits set, so an entry is its own ready flag and the exchange needs no counter and no fence.
namespace streamlap::kernels::loss {

inline constexpr std::uint32_t empty_word = 0xFFFFFFFFU;

__device__ inline bool is_empty(float value) { return __float_as_uint(value) == empty_word; }
__device__ inline bool is_empty(double value) { return __double_as_longlong(value) == -1; }
// Two floats travel as one word, but two doubles can arrive apart.
template <class T>
__device__ bool is_empty(ByClass<T> sums) {
  return is_empty(sums.negative) || (sizeof(T) == 8 && is_empty(sums.positive));
}

// A NaN from the input can have all bits set, and its readers would wait for ever.
template <class T>
__device__ T postable(T value) {
  return is_empty(value) ? cuda::std::numeric_limits<T>::quiet_NaN() : value;
}

template <class T>
__device__ void empty_boards(ByClass<T>* boards, std::size_t entries) {
  auto* words = reinterpret_cast<uint4*>(boards);
#pragma unroll 1
  for (std::size_t i = grid_thread(); i < entries * sizeof(ByClass<T>) / sizeof(uint4);
       i += grid_threads()) {
    words[i] = {empty_word, empty_word, empty_word, empty_word};
  }
}

__device__ inline void post(ByClass<float>* entry, ByClass<float> sums) {
  asm volatile(
      "{ .reg .b64 both; mov.b64 both, {%1, %2}; st.relaxed.gpu.global.b64 [%0], both; }" ::"l"(
          entry),
      "f"(postable(sums.negative)), "f"(postable(sums.positive)));
}

__device__ inline void post(ByClass<double>* entry, ByClass<double> sums) {
  asm volatile("st.relaxed.gpu.global.v2.f64 [%0], {%1, %2};" ::"l"(entry),
               "d"(postable(sums.negative)), "d"(postable(sums.positive)));
}

__device__ inline void peek(ByClass<float>& sums, const ByClass<float>* entry) {
  asm volatile("{ .reg .b64 both; ld.relaxed.gpu.global.b64 both, [%2]; mov.b64 {%0, %1}, both; }"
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

// Waits for entries 0, `step` and so on. Those from `end` on count as zeros.
//
// A whole warp calls this, and leaves it together: if lanes could leave singly, the compiler would
// guard every later shuffle against a split warp.
template <int count, class T>
__device__ void await(ByClass<T> (&sums)[count], const ByClass<T>* entries, int step, int end) {
#pragma unroll
  for (int i = 0; i < count; ++i) {
    sums[i] = {};
    if (i * step < end) peek(sums[i], advanced(entries, step, i));
  }
  const auto is_waiting = [&] {
    bool waiting = false;
#pragma unroll
    for (const ByClass<T>& entry : sums) waiting |= is_empty(entry);
    return in_any_lane(waiting);
  };
  while (is_waiting()) {
#pragma unroll
    for (int i = 0; i < count; ++i) {
      if (is_empty(sums[i])) peek(sums[i], advanced(entries, step, i));
    }
  }
}

// `collect` for a whole warp, with one `step` and one `end`. A lane sits out with `end` as its
// `first`.
template <int in_flight = 8, class T>
__device__ ByClass<T> collect_as_warp(const ByClass<T>* entries, int first, int step, int end) {
  ByClass<T> total{};
#pragma unroll 1
  for (entries += first; end > 0; entries += in_flight * step, end -= in_flight * step) {
    ByClass<T> batch[in_flight];
    await(batch, entries, step, end - first);
#pragma unroll
    for (int i = 1; i < in_flight; ++i) batch[0] += batch[i];
    total += batch[0];
  }
  return total;
}

}  // namespace streamlap::kernels::loss
