#pragma once

#include <array>
#include <string_view>

namespace streamlap::kernels::loss {

struct CostConstant {
  std::string_view name;
  double value;
};

// The constants of tiling_cost.cpp, in clocks of a multiprocessor unless they are a share or a
// penalty, which have no unit. A value is one of a thread's; a read is one times its bank
// conflicts.
//
// They were fitted to 27,960 tilings of 336 shapes on an H100. With a fit to half of the shapes,
// the chosen tiling of the others had 0.983 of the best one's speed on average, and 0.89 at worst.
// validation/time_tilings.cpp makes such timings, and validation/fit_tiling_cost.py fits them.
inline constexpr auto cost_constants = std::to_array<CostConstant>({
    {"load_per_read", 8.8},
    {"reload_wait_per_byte", 0.048},

    {"sums_per_value", 5.4},
    {"sums_per_row", 34},

    {"look_ahead_per_row", 130},
    {"look_ahead_per_read", 7.9},
    {"look_ahead_per_overlap_byte", 0.021},

    {"hinges", 780},
    {"hinges_per_value_1_row", 4.2},
    {"hinges_per_value_2_rows", 6.2},
    {"hinges_per_value_3_rows", 10},
    {"hinges_per_value_4_rows", 12},
    {"hinges_per_value_5_rows", 19},
    {"hinges_per_value_8_rows", 17},
    {"hinges_per_pixel", 82},
    {"hinges_across_bands", 410},
    {"hinges_second_level", 280},

    {"all_reduce", 2100},
    {"all_reduce_per_entry", 0.21},
    {"wait", 1100},
    {"wait_per_sqrt_blocks", 230},
    {"wait_for_reduce_scatter", 490},
    {"wait_share_with_look_ahead", 0.32},

    {"staged_store", 360},
    {"staged_store_per_byte", 0.031},
    {"staged_store_per_read", 9.9},

    {"direct_store_per_tile", 140},
    {"direct_store_per_byte", 0.023},
    {"direct_store_per_value", 3.9},
    {"partial_sector_penalty", 0.55},
    {"narrow_band_penalty", 7.3},
    {"half_sector_share", 0.43},
    {"misaligned_row_penalty", 6.6},
    {"misaligned_band_penalty", 0.84},

    {"memory_row_end_penalty", 2.3},
    {"memory_per_overlap_byte", 0.0043},
    {"memory_look_ahead_per_byte", 0.01},

    {"ramp_up_share", 0.17},
    {"ramp_down_share", 3.3},
    {"tail_share", 0.14},
});

}  // namespace streamlap::kernels::loss
