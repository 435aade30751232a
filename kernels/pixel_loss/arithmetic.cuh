#pragma once

#include "kernels/launch.cuh"
#include "kernels/pixel_loss/batch.hpp"

// The value types and arithmetic that all fused variants share.
namespace streamlap::kernels::loss {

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

template <class T>
struct alignas(vector_bytes) Pack {
  static constexpr int size = vector_bytes / sizeof(T);
  T values[size];

  __device__ Pack& operator+=(const Pack& other) {
#pragma unroll
    for (int i = 0; i < size; ++i) values[i] += other.values[i];
    return *this;
  }
};

template <class T>
bool can_vectorise(const LossBatch<T>& batch) {
  return batch.pixels % Pack<T>::size == 0 && vector_aligned(batch.features) &&
         vector_aligned(batch.gradient);
}

// A channel's entry in a sample's table of means. Features are taken relative to the sample's first
// pixel, the pivot: otherwise a large common offset would cost the sums and means their precision.
// A row of floats is padded to one vector load.
template <class T>
struct alignas(sizeof(T) == 4 ? vector_bytes : sizeof(T)) Row {
  ByClass<T> mean;
  T pivot;
};

// Accurate to 1 ulp, and without a division's branches.
__device__ inline float reciprocal(float count) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(count));
  return count;
}
__device__ inline double reciprocal(double count) { return 1 / count; }

template <class T>
__device__ ByClass<T> reciprocals(ByClass<T> counts) {
  return {counts.negative > 0 ? reciprocal(counts.negative) : 0,
          counts.positive > 0 ? reciprocal(counts.positive) : 0};
}

template <class T>
__device__ ByClass<T> means_of(ByClass<T> sums, ByClass<T> weights) {
  return {sums.negative * weights.negative, sums.positive * weights.positive};
}

template <class T>
__device__ T warp_sum(T value) {
#pragma unroll
  for (int distance = warp_size / 2; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(full_mask, value, distance);
  }
  return value;
}

// One butterfly step: a lane keeps half of its values, and adds those of the lane at `distance`.
template <int count, class T>
__device__ void reduce_scatter_step(T* values, int distance) {
  const bool upper = (lane_id() & distance) != 0;
#pragma unroll
  for (int i = 0; i < count / 2; ++i) {
    const T low = values[i];
    const T high = values[i + (count / 2)];
    values[i] = (upper ? high : low) + __shfl_xor_sync(full_mask, upper ? low : high, distance);
  }
}

// The part of the gradient that flows through the means, the same for all pixels of a class: minus
// the class's mean active residual, and the pull of the centre hinge.
template <class T>
__device__ ByClass<T> gradient_offsets(ByClass<T> mean, ByClass<T> weights, ByClass<T> active_sums,
                                       ByClass<T> active_counts, bool centres_too_close) {
  const T pull = centres_too_close ? mean.positive - mean.negative : 0;
  return {
      (((active_counts.negative * mean.negative) - active_sums.negative) * weights.negative) + pull,
      (((active_counts.positive * mean.positive) - active_sums.positive) * weights.positive) -
          pull};
}

// One predicated instruction, where C++ would add and then select.
template <class T>
__device__ void add_if(bool condition, T& sum, T value) {
  if constexpr (sizeof(T) == 4) {  // NOLINT(*-branch-clone): the types differ
    asm("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p add.f32 %0, %0, %1; }"
        : "+f"(sum)
        : "f"(value), "r"(unsigned{condition}));
  } else {
    asm("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p add.f64 %0, %0, %1; }"
        : "+d"(sum)
        : "d"(value), "r"(unsigned{condition}));
  }
}

// Forces one vector load, which the compiler would split.
template <class T>
__device__ Pack<T> load_pack(const Pack<T>* pack) {
  return __builtin_bit_cast(Pack<T>, *reinterpret_cast<const uint4*>(pack));
}

// `index` must be a compile-time constant.
template <class Bits>
__device__ bool has_bit(Bits bits, int index) {
  unsigned masked = 0;  // NOLINT(*-const-correctness): the assembly writes it
  // Written in C++, the test takes three instructions and not one.
  asm("and.b32 %0, %1, %2;"
      : "=r"(masked)
      : "r"(static_cast<unsigned>(bits >> (index & 32))), "r"(1U << (index % 32)));
  return masked != 0;
}

// Streaming stores keep the gradient from evicting features from L2.
template <class T>
__device__ void store_streaming(T* to, const Pack<T>& pack) {
  const uint4 bits = *reinterpret_cast<const uint4*>(&pack);
  asm volatile("st.global.cs.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(bits.x), "r"(bits.y),
               "r"(bits.z), "r"(bits.w));
}
// NOLINTBEGIN(*-non-const-parameter): the assembly writes there
__device__ inline void store_streaming_if(bool condition, float* to, float value) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p st.global.cs.f32 [%0], %1; }" ::"l"(to),
               "f"(value), "r"(unsigned{condition}));
}
__device__ inline void store_streaming_if(bool condition, double* to, double value) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p st.global.cs.f64 [%0], %1; }" ::"l"(to),
               "d"(value), "r"(unsigned{condition}));
}
// NOLINTEND(*-non-const-parameter)

}  // namespace streamlap::kernels::loss
