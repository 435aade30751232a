#pragma once

#include <cuda/std/limits>

#include "kernels/pixel_loss/exchange.cuh"

namespace streamlap::kernels::loss {

// A thread's share of a tile, in registers: every `bands`th channel of every `lanes`th pixel. All
// of a block's holders make the same calls.
template <class T, int rows>
class Holder {
 public:
  __device__ explicit Holder(const Block<T>& block) : block_(block), job_(block.job) {
    const auto [run, lane] = job_.lanes.divide(threadIdx.x);
    const auto [sample, band] = job_.bands.divide(run);
    // Spare threads go through the motions with the first sample, for their warps' sake.
    const bool is_spare = sample >= shape().samples;
    const int real_rows = is_spare ? 0 : job_.bands.divide(job_.channels - 1 - band).quotient + 1;
    place_ =
        (((((real_rows * holders) + (is_spare ? 0 : sample)) * holders) + band) * holders) + lane;
  }

  // Features are taken relative to the sample's first pixel, the pivot. Otherwise a large common
  // offset would use up the digits of the sums and of the means.
  __device__ void load(const Landing& landing) {
    recall_place();
    const unsigned row = landing.values + (first_row() * job_.pitch_bytes);
    const unsigned row_step = shape().bands * job_.pitch_bytes;
    const bool has_first_pixel = job_.tiling.path == LossPath::one_tile;
    const unsigned pivot = has_first_pixel ? row : landing.pivots + (band_ * value_bytes);
    const unsigned pivot_step = has_first_pixel ? row_step : shape().bands * value_bytes;
    T pivots[rows];
    unsigned firsts[rows];
    for_each_row([&](int r) {
      pivots[r] = *at_shared_address<T>(pivot + (r * pivot_step));
      firsts[r] = kept_in_register(row + (r * row_step) + (lane_ * value_bytes));
    });

    positive_ = positive_in(landing, [&](int k) {
      for_each_row([&](int r) { values_[k][r] = pixel_at(firsts[r], k) - pivots[r]; });
    });
    if (shape().bands * rows > job_.channels) clear_rows_past_the_last();
    real_pixels_ = real_pixels_in(landing);
    summed_ = first_bits(real_pixels_);
  }

  // To the group's sums; with `adds`, they join those of the part's earlier tiles.
  __device__ void sum_classes(bool adds) {
    recall_place();
    const Bits positive = summed_ & positive_;
    const Bits negative = summed_ & ~positive_;
    ByClass<T> sums[rows] = {};
    for_each_pixel([&](int k) {
      for_each_row([&](int r) {
        add_if(has_bit(negative, k), sums[r].negative, values_[k][r]);
        add_if(has_bit(positive, k), sums[r].positive, values_[k][r]);
      });
    });
    leave_sums(sums, negative, positive, adds);
  }

  // The same for the next tile, which is still in its slot. Few registers are free, so it takes few
  // rows at a time.
  __device__ void sum_classes_in(const Landing& landing) {
    constexpr int at_once = rows == 3 ? 3 : std::min(rows, 2);
    recall_place();
    const Bits real = first_bits(real_pixels_in(landing));
    const Bits positive = real & positive_in(landing, [](int) {});
    const Bits negative = real & ~positive;
    unsigned row = landing.values + (band_ * job_.pitch_bytes) + (lane_ * value_bytes);
    unsigned pivot = landing.pivots + (band_ * value_bytes);
    ByClass<T> sums[rows] = {};
#pragma unroll
    for (int first = 0; first < rows; first += at_once) {
      T pivots[at_once];
      unsigned firsts[at_once];
      for_each_row<at_once>([&](int r) {
        if (first + r >= rows) return;
        pivots[r] = *at_shared_address<T>(pivot);
        firsts[r] = kept_in_register(row);
        pivot += shape().bands * value_bytes;
        row += shape().bands * job_.pitch_bytes;
      });
      for_each_pixel([&](int k) {
        for_each_row<at_once>([&](int r) {
          if (first + r >= rows) return;
          const T value = pixel_at(firsts[r], k) - pivots[r];
          add_if(has_bit(negative, k), sums[first + r].negative, value);
          add_if(has_bit(positive, k), sums[first + r].positive, value);
        });
      });
    }
    recall_place();
    for_each_row([&](int r) {
      if (r > 0 && r >= real_rows_) sums[r] = {};
    });
    leave_sums(sums, negative, positive, false);
  }

  __device__ void use_totals_at(int offset) { totals_ = offset; }

  // Turns the values into residuals, and leaves the thread's share of the pixel terms and of the
  // squared gap between the means; with `adds`, the terms join those of the part's earlier tiles.
  // For the gradient, only pixels with a loss stay summed.
  __device__ void find_hinges(bool backward, bool adds) {
    recall_place();
    const ByClass<T> weights = class_weights();
    T gap = 0;
    for_each_row_batch([&](int first) {
      ByClass<T> means[rows_at_once];
      for_each_row<rows_at_once>([&](int r) {
        means[r] = means_of(total(for_means, first + r), weights);
        gap =
            fma(means[r].positive - means[r].negative, means[r].positive - means[r].negative, gap);
      });
      for_each_pixel([&](int k) {
        for_each_row<rows_at_once>(
            [&](int r) { values_[k][first + r] -= means[r].of(has_bit(positive_, k)); });
      });
    });
    // With an empty class there is no centre hinge.
    if (weights.negative == 0 || weights.positive == 0)
      gap = cuda::std::numeric_limits<T>::infinity();

    ByClass<T>& own = block_.template shared<ByClass<T>>(job_.losses.offset)[threadIdx.x];
    own.positive = lane_ == 0 ? gap : 0;

    const auto distance_of = [&](int k) {
      T distance = 0;
      for_each_row([&](int r) { distance = fma(values_[k][r], values_[k][r], distance); });
      return distance;
    };
    // Comparisons are written so that a NaN stays in, and reaches the loss.
    T loss = 0;
    if (can_share_channels(rows) && shape().bands > 1) {
      auto* distances = block_.template shared<Pack<T>>(job_.tiling.shared.distances) + threadIdx.x;
      Pack<T> pack{};
      for_each_pixel([&](int k) {
        pack.values[k % pack.size] = distance_of(k);
        if ((k + 1) % std::min(pack.size, pixels_at_once(rows, sizeof(T))) == 0 || k + 1 == pixels)
          distances[k / pack.size * distances_pitch] = pack;
      });
      sync_holders();
      loss = add_up_bands(distances - (band_ * lanes()), weights, backward);
    } else {
      for_each_pixel([&](int k) {
        const T excess = distance_of(k) - job_.alpha;
        if (excess <= 0) summed_ &= ~(Bits{1} << k);
        add_if(has_bit(summed_, k), loss, excess * weights.of(has_bit(positive_, k)));
      });
    }
    own.negative = adds ? own.negative + loss : loss;
  }

  // Turns the residuals into the gradient.
  __device__ void find_gradient() {
    recall_place();
    const ByClass<T> weights = class_weights();
    const ByClass<T> scales{job_.gradient_scale * weights.negative,
                            job_.gradient_scale * weights.positive};
    const bool too_close = block_.template shared<T>(job_.tiling.shared.centre_hinges)[sample_] > 0;
    for_each_row_batch([&](int first) {
      // What flows through the means is the same for all pixels of a class: minus the class's mean
      // residual with a loss, and the pull of the centre hinge.
      ByClass<T> offsets[rows_at_once];
      for_each_row<rows_at_once>([&](int r) {
        const ByClass<T> mean = means_of(total(for_means, first + r), weights);
        const ByClass<T> residual = means_of(total(for_loss, first + r), weights);
        const T pull = too_close ? mean.positive - mean.negative : 0;
        offsets[r] = {scales.negative * (pull - residual.negative),
                      scales.positive * (-pull - residual.positive)};
      });
      for_each_pixel([&](int k) {
        const bool positive = has_bit(positive_, k);
        const T scale = has_bit(summed_, k) ? scales.of(positive) : 0;
        for_each_row<rows_at_once>([&](int r) {
          values_[k][first + r] = fma(scale, values_[k][first + r], offsets[r].of(positive));
        });
      });
    });
  }

  // Into the slot that the tile came from.
  __device__ void put_back(const Landing& landing) const {
    const unsigned first =
        landing.values + (first_row() * job_.pitch_bytes) + (lane_ * value_bytes);
    const unsigned row_step = shape().bands * job_.pitch_bytes;
    for_each_pixel([&](int k) {
      for_each_row([&](int r) {
        if (k < real_pixels_ && r < real_rows_) pixel_at(first + (r * row_step), k) = values_[k][r];
      });
    });
  }

  __device__ void store(const Tile& tile) const {
    T* row = advanced(job_.batch.gradient + tile.first, job_.pixels, first_row());
    const std::size_t row_step = std::size_t{1} * shape().bands * job_.pixels;
    for_each_row([&](int r) { store_row(r, row + (r * row_step)); });
  }

 private:
  static constexpr unsigned value_bytes = sizeof(T);
  static constexpr int pixels = pixels_held(rows, sizeof(T));
  // Registers do not suffice for what belongs to more rows.
  static constexpr int rows_at_once = rows > 5 ? rows / 2 : rows;
  using Bits = std::conditional_t<(pixels <= 32), std::uint32_t, std::uint64_t>;

  __device__ static unsigned count(Bits bits) {
    return sizeof(Bits) == 4 ? __popc(bits) : __popcll(bits);
  }

  template <int count = rows>
  __device__ static void for_each_row(auto work) {
#pragma unroll
    for (int r = 0; r < count; ++r) work(r);
  }
  __device__ static void for_each_row_batch(auto work) {
    for_each_row<rows / rows_at_once>([&](int nth) { work(nth * rows_at_once); });
  }
  __device__ void for_each_pixel(auto work) const {
#pragma unroll
    for (int k = 0; k < pixels; ++k) {
      if (k > 0 && k % pixels_at_once(rows, sizeof(T)) == 0 && k >= job_.steps) break;
      work(k);
    }
  }

  // Each step does this anew, or the compiler would keep every address for all tiles, and run out
  // of registers.
  __device__ void recall_place() {
    const unsigned packed = place_ = kept_in_register(place_);
    lane_ = packed % holders;
    band_ = packed / holders % holders;
    sample_ = packed / holders / holders % holders;
    real_rows_ = packed / holders / holders / holders;
  }

  __device__ int real_pixels_in(const Landing& landing) const {
    const bool is_real = real_rows_ > 0 && sample_ < int{landing.samples};
    return is_real ? job_.lanes.divide(landing.pixels + lanes() - 1 - lane_).quotient : 0;
  }

  __device__ T& pixel_at(unsigned first, int k) const {
    return *at_shared_address<T>(first + job_.pixel_bytes[k]);
  }

  // Other reads for a pixel go in `meanwhile`, so that all are in flight together.
  __device__ Bits positive_in(const Landing& landing, auto meanwhile) const {
    const unsigned mask = kept_in_register(landing.mask + (sample_ * shape().pixels) + lane_);
    Bits positive = 0;
    for_each_pixel([&](int k) {
      if (*at_shared_address<std::uint8_t>(mask + job_.pixel_steps[k]) != 0)
        positive |= Bits{1} << k;
      meanwhile(k);
    });
    return positive;
  }

  __device__ static Bits first_bits(int count) {
    return count > 0 ? ~Bits{0} >> ((8 * sizeof(Bits)) - count) : 0;
  }

  __device__ void leave_sums(ByClass<T> (&sums)[rows], Bits negative, Bits positive, bool adds) {
    unsigned counts = count(negative) + (count(positive) << 16U);
    const int log_lanes = shape().log_group_lanes;
    fold_over_group<rows>(sums, counts, lane_, log_lanes);

    if (real_rows_ == 0) return;
    ByClass<T>* line = entries_of(job_.sums.offset + ((lane_ >> log_lanes) * job_.sums.line_bytes));
    const auto leave = [&](int entry, ByClass<T> sum) {
      line[entry] = adds ? sum += line[entry] : sum;
    };
    if (band_ == 0 && group_lane() == 0)
      leave(0, {static_cast<T>(counts & 0xFFFFU), static_cast<T>(counts >> 16U)});
#pragma unroll
    for (int i = 0; i < rows; ++i) {
      if (i > 0 && (i << log_lanes) >= rows) break;
      const int r = (i << log_lanes) + group_lane();
      if (r < rows) leave(1 + band_ + (r * shape().bands), sums[i]);
    }
  }

  __device__ void clear_rows_past_the_last() {
    for_each_row([&](int r) {
      if (r == 0 || !in_any_lane(r >= real_rows_ && real_rows_ > 0)) return;
#pragma unroll
      for (int k = 0; k < pixels; ++k) values_[k][r] = r < real_rows_ ? values_[k][r] : 0;
    });
  }

  __device__ const TileShape& shape() const { return job_.tiling.tile; }
  __device__ int lanes() const { return job_.lanes.value(); }
  __device__ int group_lane() const { return lane_ & ((1 << shape().log_group_lanes) - 1); }
  __device__ int first_row() const { return (sample_ * job_.channels) + band_; }
  __device__ ByClass<T>* entries_of(int table) const {
    return block_.template shared<ByClass<T>>(table) + (sample_ * job_.entries);
  }
  __device__ ByClass<T> class_weights() const { return reciprocals(*entries_of(totals_)); }
  __device__ ByClass<T> total(int pass, int r) const {
    return (entries_of(pass == for_means ? totals_ : job_.tiling.shared.active_totals) + 1 +
            band_)[r * shape().bands];
  }

  // A store that fills part of a sector costs several whole ones. So where a row begins within one,
  // the lanes that have its first pixels go a step ahead of the others.
  __device__ void store_row(int r, T* row) const {
    const auto before = static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(row) / sizeof(T));
    const auto lead = static_cast<int>((0U - before) & ((1U << shape().log_group_lanes) - 1));
    const bool is_ahead = lane_ < lead;
    const int count = r < real_rows_ ? real_pixels_ : 0;
    store_streaming_if(is_ahead && count > 0, row + lane_, values_[0][r]);
    T* first = row + static_cast<unsigned>(is_ahead ? lane_ + lanes() : lane_);
    const int left = is_ahead ? count - 1 : count;
    for_each_pixel([&](int k) {
      store_streaming_if(k < left, advanced(first, lanes(), k),
                         is_ahead ? values_[min(k + 1, pixels - 1)][r] : values_[k][r]);
    });
  }

  __device__ static Pack<T> sum_of(const Pack<T>* first, int step, int count) {
    Pack<T> sums = load_pack(first);
    const Pack<T>* next = first + step;
#pragma unroll 1
    for (--count; count >= 3; count -= 3, next += 3 * step)
      sums += (load_pack(next) += load_pack(next + step)) += load_pack(next + (2 * step));
    if (count > 0) sums += load_pack(next);
    if (count > 1) sums += load_pack(next + step);
    return sums;
  }

  // The bands take turns at a lane's packs. In the first band's place they leave bits for the
  // pixels within the margin. Many bands are first added up in bundles.
  __device__ T add_up_bands(Pack<T>* first_band, ByClass<T> weights, bool backward) {
    constexpr int size = Pack<T>::size;
    int step = lanes();
    int count = shape().bands;
    if (count > 2 * bundle_bands) {
      const int start = band_ & -bundle_bands;
      const int members = min(bundle_bands, count - start);
#pragma unroll 1
      for (int nth = band_ - start; nth * size < real_pixels_; nth += members) {
        Pack<T>* distances = first_band + (nth * distances_pitch) + (start * step);
        *distances = sum_of(distances, step, members);
      }
      sync_holders();
      step *= bundle_bands;
      count = cuda::ceil_div(count, bundle_bands);
    }
    T loss = 0;
#pragma unroll 1
    for (int nth = band_; nth * size < real_pixels_; nth += shape().bands) {
      Pack<T>* distances = first_band + (nth * distances_pitch);
      const Pack<T> sums = sum_of(distances, step, count);
      const unsigned positive = positive_ >> (nth * size);
      unsigned within = 0;
#pragma unroll
      for (int i = 0; i < size; ++i) {
        const T excess = (nth * size) + i < real_pixels_ ? sums.values[i] - job_.alpha : 0;
        if (excess <= 0) within |= 1U << i;
        add_if(!(excess <= 0), loss, excess * weights.of(has_bit(positive, i)));
      }
      *reinterpret_cast<unsigned*>(distances) = within << (nth * size);
    }
    if (!backward) return loss;
    sync_holders();
#pragma unroll
    for (int k = 0; k < pixels; k += size) {
      if (k < real_pixels_)
        summed_ &= ~*reinterpret_cast<unsigned*>(first_band + (k / size * distances_pitch));
    }
    return loss;
  }

  Block<T> block_;
  const Job<T>& job_;  // NOLINT(*-ref-data-members): the kernel's parameter
  unsigned place_;     // the next four, packed
  int sample_;         // among the tile's
  int band_;
  int lane_;
  int real_rows_;  // the others are zeros
  int totals_ = 0;
  int real_pixels_ = 0;
  Bits positive_ = 0;
  Bits summed_ = 0;  // at first every real pixel, later those with a loss
  T values_[pixels][rows] = {};
};

}  // namespace streamlap::kernels::loss
