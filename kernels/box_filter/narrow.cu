#include "kernels/box_filter/means.cuh"
#include "kernels/box_filter/strips.cuh"

// For narrow windows. A warp keeps the window's rows in shared memory, and its tensor core adds up
// each row's windows: that is the product of the pixels with a matrix that has a band of ones. The
// products accumulate, so with minus ones for the row that leaves they are the windows' sums.
namespace streamlap::kernels::box {
namespace {

// A row is cut into pieces, each a column of the product. A product takes eight of them.
constexpr int piece = 32;
constexpr int products = warp_pixels / (8 * piece);
constexpr int pitch = warp_pixels + cell;
constexpr int rows_ahead = 4;
// A warp's rows begin this many pixels before the first that it writes.
constexpr int margin = largest_narrow_radius;

// The instruction's operands: 16 x 32 weights, 32 x 8 pixels, and 16 x 8 sums. Of the sums, a lane
// has rows `lane / 4` and 8 more, in columns `2 * (lane % 4)` and the next.
using Weights = std::uint32_t[4];
using Sums = std::uint32_t[4];

__device__ void multiply_add(Sums& sums, const Weights& weights, uint2 pixels) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.u8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, "
      "%9}, {%0, %1, %2, %3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(weights[0]), "r"(weights[1]), "r"(weights[2]), "r"(weights[3]), "r"(pixels.x),
        "r"(pixels.y));
#else
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.u8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
        : "+r"(sums[2 * (i % 2)]), "+r"(sums[(2 * (i % 2)) + 1])
        : "r"(weights[i]), "r"(i < 2 ? pixels.x : pixels.y));
  }
#endif
}

// In this order, neither the lanes that read a row nor those that write one meet in a bank.
__device__ int piece_of_column(int column) {
  return column % 2 == 0 ? column / 2 : 4 + ((column / 2) ^ 2);
}

// The sums of a warp's windows.
class WindowSums {
 public:
  // The weights are arranged so that a lane reads eight neighbouring pixels, and ends with four.
  __device__ explicit WindowSums(int radius) {
#pragma unroll
    for (int reach = 0; reach < reached; ++reach) {
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const int centre = margin + (lane_id() / 4 * 4) + (i / 4 * 2) + (i % 2);
        const int first = (reach * piece) + (lane_id() % 4 * 8) + (i / 2 % 2 * 4);
        const auto from = [&](int pixel) {
          return __funnelshift_lc(0, ~0U, 8 * max(pixel - first, 0));
        };
        const std::uint32_t inside = from(centre - radius) & ~from(centre + radius + 1);
        minus_[reach][i / 4][i % 4] = keep_in_register(inside);
        plus_[reach][i / 4][i % 4] = keep_in_register(inside & 0x01010101U);
      }
    }
  }

  template <int sign>
  __device__ void add(const std::byte* row) {
    const int own = (piece_of_column(lane_id() / 4) * piece) + (lane_id() % 4 * 8);
#pragma unroll
    for (int reach = 0; reach < reached; ++reach) {
#pragma unroll
      for (int product = 0; product < products; ++product) {
        int at = own + (((8 * product) + reach) * piece);
        if (product == products - 1 && reach > 0)
          at = min(at, warp_pixels - 8);  // for sums that are not written
        const uint2 pixels = *reinterpret_cast<const uint2*>(row + at);
#pragma unroll
        for (int half = 0; half < 2; ++half)
          multiply_add(sums_[product][half], (sign > 0 ? plus_ : minus_)[reach][half], pixels);
      }
    }
  }

  __device__ void store_means(std::uint32_t* row, FloatDivisor divisor) const {
#pragma unroll
    for (int product = 0; product < products; ++product) {
#pragma unroll
      for (int next = 0; next < 2; ++next) {
        const auto mean = [&](int i) {
          return divisor.quotient(sums_[product][i / 2][(i % 2 * 2) + next]);
        };
        row[(((8 * product) + piece_of_column((lane_id() % 4 * 2) + next)) * (piece / 4)) +
            (lane_id() / 4)] = packed(mean(0), mean(1), mean(2), mean(3));
      }
    }
  }

 private:
  static constexpr int reached = 1 + (2 * margin / piece);  // pieces that one piece's windows cover
  Weights plus_[reached][2];
  Weights minus_[reached][2];
  Sums sums_[products][2] = {};
};

__global__ void __launch_bounds__(warp_size)
    box_narrow(const __grid_constant__ BoxBand band, Strips strips, FloatDivisor divisor,
               bool aligned) {
  const int side = (2 * band.radius) + 1;
  const Strip strip(band, strips);
  RowStream<rows_ahead> rows(band, strip, strip.x - margin, warp_size);
  const bool ready_as_fetched = aligned && !rows.meets_an_edge(warp_size);

  // The row of means, then a ring of rows. The slot that is filled next is the one whose row has
  // just left the window.
  auto* means = reinterpret_cast<uint4*>(dynamic_shared());
  std::byte* ring = dynamic_shared() + warp_pixels;
  const int ring_bytes = (side + rows_ahead) * pitch;
  int oldest = 0;
  int newest = 0;
  const auto advance = [&](int& slot) {
    slot += pitch;
    if (slot == ring_bytes) slot = 0;
  };
  const auto fetch = [&] {
    rows.fetch(ring + oldest);
    cp_async_commit();
    advance(oldest);
  };
  WindowSums sums(band.radius);
  const auto add_next_row = [&] {
    cp_async_wait<rows_ahead - 1>();
    __syncwarp();
    if (!ready_as_fetched) {
      const uint4 pixels = rows.read(ring + newest);
      __syncwarp();
      reinterpret_cast<uint4*>(ring + newest)[lane_id()] = pixels;
      __syncwarp();
    }
    sums.add<+1>(ring + newest);
    advance(newest);
  };

#pragma unroll 1
  for (int row = 0; row < rows_ahead; ++row) fetch();
#pragma unroll 1
  for (int row = 0; row < side; ++row) {
    add_next_row();
    fetch();
  }
  const RowWriter writer(0, min(strips.cells * cell, clamp_to_int(band.width - strip.x)), means);
  std::uint8_t* to = band.output + (strip.y * band.width) + strip.x;
#pragma unroll 1
  for (int row = 0; row < strip.rows; ++row, to += rows.stride()) {
    sums.add<-1>(ring + oldest);
    add_next_row();
    fetch();
    sums.store_means(reinterpret_cast<std::uint32_t*>(means), divisor);
    __syncwarp();
    writer.write<true>(to, means[lane_id()]);
  }
}

}  // namespace

void launch_narrow(const BoxBand& band, cudaStream_t stream) {
  const int side = (2 * band.radius) + 1;
  const bool aligned = band.width % cell == 0 && vector_aligned(band.input);
  // Off alignment, the last lane fetches only the end of its neighbour's pixels.
  Strips strips(band, warp_size - (2 * margin / cell) - (aligned ? 0 : 1));
  const int shared_bytes = warp_pixels + ((side + rows_ahead) * pitch);
  // Short strips share the work out evenly, but each reads a window of rows before it writes one.
  const std::int64_t wanted =
      strips.across * cuda::ceil_div(band.rows, std::int64_t{std::max(24, 12 * band.radius)});
  const std::int64_t wave = resident_blocks(box_narrow, warp_size, shared_bytes);
  const unsigned blocks =
      strips.divide_rows(band, wave * std::max<std::int64_t>((wanted + (wave / 2)) / wave, 1));
  const cudaLaunchConfig_t config{.gridDim = blocks,
                                  .blockDim = warp_size,
                                  .dynamicSmemBytes = static_cast<std::size_t>(shared_bytes),
                                  .stream = stream};
  check(cudaLaunchKernelEx(&config, box_narrow, band, strips, FloatDivisor(area_of(band)), aligned),
        "box_narrow");
}

}  // namespace streamlap::kernels::box
