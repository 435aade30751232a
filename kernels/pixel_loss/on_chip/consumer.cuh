#pragma once

#include <cuda/std/limits>

#include "kernels/pixel_loss/on_chip/all_reduce.cuh"

namespace streamlap::kernels::loss {

// A consumer thread's fragment of a tile, in registers: every `bands`th channel of every
// `band_threads`th pixel (tiling.hpp has an example). All consumer threads make the same calls.
template <class T, int rows>
class Consumer {
 public:
  __device__ explicit Consumer(const BlockContext<T>& block)
      : block_(block), params_(block.params) {
    const auto [band_in_tile, rank] = params_.band_threads.divmod(threadIdx.x);
    const auto [sample, band] = params_.bands.divmod(band_in_tile);
    // Threads beyond the last band have no valid rows, but must take part in their warps' shuffles.
    const bool is_padding = sample >= shape().samples;
    const int valid_rows =
        is_padding ? 0 : params_.bands.divmod(params_.channels - 1 - band).quotient + 1;
    coordinates_ =
        (((((valid_rows * radix) + (is_padding ? 0 : sample)) * radix) + band) * radix) + rank;
  }

  // From the stage to registers, relative to the pivots (see `Row`).
  __device__ void load(const StageView& stage) {
    unpack_coordinates();
    const unsigned row = stage.values + (first_row() * params_.pitch_bytes);
    const unsigned row_step = shape().bands * params_.pitch_bytes;
    const bool has_first_pixel = params_.tiling.path == LossPath::one_tile;
    const unsigned pivot = has_first_pixel ? row : stage.pivots + (band_ * value_bytes);
    const unsigned pivot_step = has_first_pixel ? row_step : shape().bands * value_bytes;
    T pivots[rows];
    unsigned firsts[rows];
    for_each_row([&](int r) {
      pivots[r] = *shared_pointer<T>(pivot + (r * pivot_step));
      firsts[r] = keep_in_register(row + (r * row_step) + (rank_ * value_bytes));
    });

    positive_ = positive_in(stage, [&](int k) {
      for_each_row([&](int r) { values_[k][r] = pixel_at(firsts[r], k) - pivots[r]; });
    });
    if (shape().bands * rows > params_.channels) clear_rows_past_the_last();
    valid_pixels_ = valid_pixels_in(stage);
    summed_ = first_bits(valid_pixels_);
  }

  // Stores the lane group's class sums. With `accumulate`, it adds them to those of earlier tiles.
  __device__ void sum_classes(bool accumulate) {
    unpack_coordinates();
    const Bits positive = summed_ & positive_;
    const Bits negative = summed_ & ~positive_;
    ByClass<T> sums[rows] = {};
    for_each_pixel([&](int k) {
      for_each_row([&](int r) {
        add_if(has_bit(negative, k), sums[r].negative, values_[k][r]);
        add_if(has_bit(positive, k), sums[r].positive, values_[k][r]);
      });
    });
    store_group_sums(sums, negative, positive, accumulate);
  }

  // The same for the next tile, which is still in its stage. Few registers are free, so it takes
  // few rows at a time.
  __device__ void sum_classes_in(const StageView& stage) {
    constexpr int unroll = rows == 3 ? 3 : std::min(rows, 2);
    unpack_coordinates();
    const Bits valid = first_bits(valid_pixels_in(stage));
    const Bits positive = valid & positive_in(stage, [](int) {});
    const Bits negative = valid & ~positive;
    unsigned row = stage.values + (band_ * params_.pitch_bytes) + (rank_ * value_bytes);
    unsigned pivot = stage.pivots + (band_ * value_bytes);
    ByClass<T> sums[rows] = {};
#pragma unroll
    for (int first = 0; first < rows; first += unroll) {
      T pivots[unroll];
      unsigned firsts[unroll];
      for_each_row<unroll>([&](int r) {
        if (first + r >= rows) return;
        pivots[r] = *shared_pointer<T>(pivot);
        firsts[r] = keep_in_register(row);
        pivot += shape().bands * value_bytes;
        row += shape().bands * params_.pitch_bytes;
      });
      for_each_pixel([&](int k) {
        for_each_row<unroll>([&](int r) {
          if (first + r >= rows) return;
          const T value = pixel_at(firsts[r], k) - pivots[r];
          add_if(has_bit(negative, k), sums[first + r].negative, value);
          add_if(has_bit(positive, k), sums[first + r].positive, value);
        });
      });
    }
    unpack_coordinates();
    for_each_row([&](int r) {
      if (r > 0 && r >= valid_rows_) sums[r] = {};
    });
    store_group_sums(sums, negative, positive, false);
  }

  __device__ void use_totals_at(int offset) { totals_ = offset; }

  // Turns the values into residuals, and stores the thread's share of the pixel terms and of the
  // squared gap between the means. With `accumulate`, it adds the terms to those of earlier tiles.
  // For the gradient, only active pixels (those with a loss) stay in `summed_`.
  __device__ void find_hinges(bool backward, bool accumulate) {
    unpack_coordinates();
    const ByClass<T> weights = class_weights();
    T gap = 0;
    for_each_row_batch([&](int first) {
      ByClass<T> means[row_unroll];
      for_each_row<row_unroll>([&](int r) {
        means[r] = means_of(total(means_pass, first + r), weights);
        gap =
            fma(means[r].positive - means[r].negative, means[r].positive - means[r].negative, gap);
      });
      for_each_pixel([&](int k) {
        for_each_row<row_unroll>(
            [&](int r) { values_[k][first + r] -= means[r].of(has_bit(positive_, k)); });
      });
    });
    // With an empty class there is no centre hinge.
    if (weights.negative == 0 || weights.positive == 0)
      gap = cuda::std::numeric_limits<T>::infinity();

    ByClass<T>& own = block_.template shared<ByClass<T>>(params_.losses.offset)[threadIdx.x];
    own.positive = rank_ == 0 ? gap : 0;

    const auto distance_of = [&](int k) {
      T distance = 0;
      for_each_row([&](int r) { distance = fma(values_[k][r], values_[k][r], distance); });
      return distance;
    };
    // The comparisons let a NaN propagate to the loss.
    T loss = 0;
    if (can_share_channels(rows) && shape().bands > 1) {
      auto* distances =
          block_.template shared<Pack<T>>(params_.tiling.shared.distances) + threadIdx.x;
      Pack<T> pack{};
      for_each_pixel([&](int k) {
        pack.values[k % pack.size] = distance_of(k);
        if ((k + 1) % std::min(pack.size, pixel_unroll(rows, sizeof(T))) == 0 || k + 1 == pixels)
          distances[k / pack.size * distances_pitch] = pack;
      });
      sync_consumers();
      loss = reduce_over_bands(distances - (band_ * band_threads()), weights, backward);
    } else {
      for_each_pixel([&](int k) {
        const T excess = distance_of(k) - params_.alpha;
        if (excess <= 0) summed_ &= ~(Bits{1} << k);
        add_if(has_bit(summed_, k), loss, excess * weights.of(has_bit(positive_, k)));
      });
    }
    own.negative = accumulate ? own.negative + loss : loss;
  }

  // Turns the residuals into the gradient.
  __device__ void find_gradient() {
    unpack_coordinates();
    const ByClass<T> weights = class_weights();
    const ByClass<T> scales{params_.gradient_scale * weights.negative,
                            params_.gradient_scale * weights.positive};
    const bool too_close =
        block_.template shared<T>(params_.tiling.shared.centre_hinges)[sample_] > 0;
    for_each_row_batch([&](int first) {
      // What flows through the means is the same for all pixels of a class: minus the class's mean
      // active residual, and the pull of the centre hinge.
      ByClass<T> offsets[row_unroll];
      for_each_row<row_unroll>([&](int r) {
        const ByClass<T> mean = means_of(total(means_pass, first + r), weights);
        const ByClass<T> residual = means_of(total(loss_pass, first + r), weights);
        const T pull = too_close ? mean.positive - mean.negative : 0;
        offsets[r] = {scales.negative * (pull - residual.negative),
                      scales.positive * (-pull - residual.positive)};
      });
      for_each_pixel([&](int k) {
        const bool positive = has_bit(positive_, k);
        const T scale = has_bit(summed_, k) ? scales.of(positive) : 0;
        for_each_row<row_unroll>([&](int r) {
          values_[k][first + r] = fma(scale, values_[k][first + r], offsets[r].of(positive));
        });
      });
    });
  }

  // Overwrites the tile that the values came from.
  __device__ void store_to_stage(const StageView& stage) const {
    const unsigned first =
        stage.values + (first_row() * params_.pitch_bytes) + (rank_ * value_bytes);
    const unsigned row_step = shape().bands * params_.pitch_bytes;
    for_each_pixel([&](int k) {
      for_each_row([&](int r) {
        if (k < valid_pixels_ && r < valid_rows_)
          pixel_at(first + (r * row_step), k) = values_[k][r];
      });
    });
  }

  __device__ void store(const Tile& tile) const {
    T* row = offset_by(params_.batch.gradient + tile.first, params_.pixels, first_row());
    const std::size_t row_step = std::size_t{1} * shape().bands * params_.pixels;
    for_each_row([&](int r) { store_row(r, row + (r * row_step)); });
  }

 private:
  static constexpr int radix = consumer_threads;  // of the packed coordinates
  static constexpr unsigned value_bytes = sizeof(T);
  static constexpr int pixels = max_pixels_for(rows, sizeof(T));
  // More rows' means at once would spill registers.
  static constexpr int row_unroll = rows > 5 ? rows / 2 : rows;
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
    for_each_row<rows / row_unroll>([&](int nth) { work(nth * row_unroll); });
  }
  __device__ void for_each_pixel(auto work) const {
#pragma unroll
    for (int k = 0; k < pixels; ++k) {
      if (k > 0 && k % pixel_unroll(rows, sizeof(T)) == 0 && k >= params_.pixels_per_thread) break;
      work(k);
    }
  }

  // Each phase unpacks them again. Otherwise the compiler would hoist every address out of the loop
  // over tiles, and spill registers.
  __device__ void unpack_coordinates() {
    const unsigned packed = coordinates_ = keep_in_register(coordinates_);
    rank_ = packed % radix;
    band_ = packed / radix % radix;
    sample_ = packed / radix / radix % radix;
    valid_rows_ = packed / radix / radix / radix;
  }

  __device__ int valid_pixels_in(const StageView& stage) const {
    const bool is_valid = valid_rows_ > 0 && sample_ < int{stage.samples};
    return is_valid
               ? params_.band_threads.divmod(stage.pixels + band_threads() - 1 - rank_).quotient
               : 0;
  }

  __device__ T& pixel_at(unsigned first, int k) const {
    return *shared_pointer<T>(first + params_.pixel_byte_offsets[k]);
  }

  // Returns a bit per pixel. `also_read` issues the pixel's other loads, so that all are in flight
  // together.
  __device__ Bits positive_in(const StageView& stage, auto also_read) const {
    const unsigned mask = keep_in_register(stage.mask + (sample_ * shape().pixels) + rank_);
    Bits positive = 0;
    for_each_pixel([&](int k) {
      if (*shared_pointer<std::uint8_t>(mask + params_.pixel_offsets[k]) != 0)
        positive |= Bits{1} << k;
      also_read(k);
    });
    return positive;
  }

  __device__ static Bits first_bits(int count) {
    return count > 0 ? ~Bits{0} >> ((8 * sizeof(Bits)) - count) : 0;
  }

  __device__ void store_group_sums(ByClass<T> (&sums)[rows], Bits negative, Bits positive,
                                   bool accumulate) {
    unsigned counts = count(negative) + (count(positive) << 16U);
    const int log_lanes = shape().log_group_lanes;
    group_reduce_scatter<rows>(sums, counts, rank_, log_lanes);

    if (valid_rows_ == 0) return;
    ByClass<T>* line =
        entries_of(params_.sums.offset + ((rank_ >> log_lanes) * params_.sums.line_bytes));
    const auto store_sum = [&](int entry, ByClass<T> sum) {
      line[entry] = accumulate ? sum += line[entry] : sum;
    };
    if (band_ == 0 && group_lane() == 0)
      store_sum(0, {static_cast<T>(counts & 0xFFFFU), static_cast<T>(counts >> 16U)});
#pragma unroll
    for (int i = 0; i < rows; ++i) {
      if (i > 0 && (i << log_lanes) >= rows) break;
      const int r = (i << log_lanes) + group_lane();
      if (r < rows) store_sum(1 + band_ + (r * shape().bands), sums[i]);
    }
  }

  __device__ void clear_rows_past_the_last() {
    for_each_row([&](int r) {
      if (r == 0 || !warp_any(r >= valid_rows_ && valid_rows_ > 0)) return;
#pragma unroll
      for (int k = 0; k < pixels; ++k) values_[k][r] = r < valid_rows_ ? values_[k][r] : 0;
    });
  }

  __device__ const TileShape& shape() const { return params_.tiling.tile; }
  __device__ int band_threads() const { return params_.band_threads.value(); }
  __device__ int group_lane() const { return rank_ & ((1 << shape().log_group_lanes) - 1); }
  __device__ int first_row() const { return (sample_ * params_.channels) + band_; }
  __device__ ByClass<T>* entries_of(int table) const {
    return block_.template shared<ByClass<T>>(table) + (sample_ * params_.entries);
  }
  __device__ ByClass<T> class_weights() const { return reciprocals(*entries_of(totals_)); }
  __device__ ByClass<T> total(int pass, int r) const {
    return (entries_of(pass == means_pass ? totals_ : params_.tiling.shared.active_totals) + 1 +
            band_)[r * shape().bands];
  }

  // A store to part of a sector costs as much as several to whole ones. So if a row begins within a
  // sector, the threads that have its first pixels run one store ahead of the others.
  __device__ void store_row(int r, T* row) const {
    const auto before = static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(row) / sizeof(T));
    const auto lead = static_cast<int>((0U - before) & ((1U << shape().log_group_lanes) - 1));
    const bool is_ahead = rank_ < lead;
    const int count = r < valid_rows_ ? valid_pixels_ : 0;
    store_streaming_if(is_ahead && count > 0, row + rank_, values_[0][r]);
    T* first = row + static_cast<unsigned>(is_ahead ? rank_ + band_threads() : rank_);
    const int left = is_ahead ? count - 1 : count;
    for_each_pixel([&](int k) {
      store_streaming_if(k < left, offset_by(first, band_threads(), k),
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

  // Sums each pixel's partial distances over the bands, which share out the packs. Each sum's first
  // pack is overwritten with a bit mask of the pixels within the margin. Many bands take two
  // levels.
  __device__ T reduce_over_bands(Pack<T>* first_band, ByClass<T> weights, bool backward) {
    constexpr int size = Pack<T>::size;
    int step = band_threads();
    int count = shape().bands;
    if (count > 2 * bands_per_partial_sum) {
      const int start = band_ & -bands_per_partial_sum;
      const int members = min(bands_per_partial_sum, count - start);
#pragma unroll 1
      for (int nth = band_ - start; nth * size < valid_pixels_; nth += members) {
        Pack<T>* distances = first_band + (nth * distances_pitch) + (start * step);
        *distances = sum_of(distances, step, members);
      }
      sync_consumers();
      step *= bands_per_partial_sum;
      count = cuda::ceil_div(count, bands_per_partial_sum);
    }
    T loss = 0;
#pragma unroll 1
    for (int nth = band_; nth * size < valid_pixels_; nth += shape().bands) {
      Pack<T>* distances = first_band + (nth * distances_pitch);
      const Pack<T> sums = sum_of(distances, step, count);
      const unsigned positive = positive_ >> (nth * size);
      unsigned within = 0;
#pragma unroll
      for (int i = 0; i < size; ++i) {
        const T excess = (nth * size) + i < valid_pixels_ ? sums.values[i] - params_.alpha : 0;
        if (excess <= 0) within |= 1U << i;
        add_if(!(excess <= 0), loss, excess * weights.of(has_bit(positive, i)));
      }
      *reinterpret_cast<unsigned*>(distances) = within << (nth * size);
    }
    if (!backward) return loss;
    sync_consumers();
#pragma unroll
    for (int k = 0; k < pixels; k += size) {
      if (k < valid_pixels_)
        summed_ &= ~*reinterpret_cast<unsigned*>(first_band + (k / size * distances_pitch));
    }
    return loss;
  }

  BlockContext<T> block_;
  const Params<T>& params_;  // NOLINT(*-ref-data-members): the kernel's parameter
  unsigned coordinates_;     // the next four, packed
  int sample_;               // within the tile
  int band_;
  int rank_;        // within the band
  int valid_rows_;  // the others are zeros
  int totals_ = 0;
  int valid_pixels_ = 0;
  Bits positive_ = 0;
  Bits summed_ = 0;  // at first every valid pixel, later the active ones
  T values_[pixels][rows] = {};
};

}  // namespace streamlap::kernels::loss
