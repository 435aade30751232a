#pragma once

#include "kernels/pixel_loss/board.cuh"
#include "kernels/pixel_loss/team.cuh"

// How the tiles' sums become a sample's totals. Whole teams call every function here. A line's
// first row counts the pixels, and the channels come after it.
namespace streamlap::kernels::loss {

// Where a team keeps a row of the sample's totals. Those of the channels may replace the sums.
template <class T, int packs>
__device__ ByClass<T>& total_of(const Member<T, packs>& member, int row) {
  const SharedLayout& shared = member.job.tiling.shared;
  return member.template table<ByClass<T>>(row == 0 ? shared.counts : shared.totals)[row];
}

// Adds up some rows of all the tiles' lines, from `first_row` on, and calls `take(row, its total)`.
// Neighbouring lanes read neighbouring rows, since a load costs by the cache lines that it touches.
template <class T, int packs>
__device__ void gather(const Member<T, packs>& member, const ByClass<T>* lines, int first_row,
                       auto take) {
  const Tiling& tiling = member.job.tiling;
  const Gathering& plan = tiling.gathering;
  const int rows = 1 << plan.log_rows;
  const int row = member.rank & (rows - 1);
  const bool is_real = first_row + row <= member.job.channels;
  auto* stripes = member.template mailbox<ByClass<T>>() + row;
  if (member.warp < plan.warps) {
    const int end = tiling.tiles * tiling.line_entries;
    const int first = is_real ? (member.rank >> plan.log_rows) * tiling.line_entries : end;
    const int step = plan.readers * tiling.line_entries;
    lines += first_row + row;
    const ByClass<T> own = 2 * step >= end ? collect_as_warp<2>(lines, first, step, end)
                                           : collect_as_warp(lines, first, step, end);
    const ByClass<T> sums = sum_over_lanes(own, rows, warp_size);
    if (lane() < rows) stripes[(member.rank >> max(plan.log_rows, 5)) * rows] = sums;
  }
  member.sync_team();
  if (member.rank >= rows || !is_real) return;
  ByClass<T> total{};
  for_each_row<4>(plan.stripes, [&](int stripe) { total += stripes[stripe * rows]; });
  take(first_row + row, total);
}

template <class T, int packs>
__device__ void await_totals(const Member<T, packs>& member, const ByClass<T>* totals) {
  constexpr int in_flight = 3;
  const int rows = member.job.channels + 1;
  const int threads = member.job.tiling.team_threads;
#pragma unroll 1
  for (int first = member.warp * warp_size; first < rows; first += in_flight * threads) {
    const int row = first + lane();
    ByClass<T> batch[in_flight];
    await(batch, totals + row, threads, rows - row);
#pragma unroll
    for (int i = 0; i < in_flight; ++i) {
      if (row + (i * threads) < rows) total_of(member, row + (i * threads)) = batch[i];
    }
  }
}

// The team synchronises before this. `lines` are this exchange's on the sample's board.
template <class T, int packs>
__device__ void post_sums(const Member<T, packs>& member, int tile, ByClass<T>* lines) {
  const Tiling& tiling = member.job.tiling;
  const int rows = member.job.channels + 1;
#pragma unroll 1
  for (int row = member.rank; row < rows; row += member.shape().threads()) {
    const ByClass<T>* parts = member.template table<ByClass<T>>(tiling.shared.sums) + row;
    ByClass<T> sums = *parts;
    if (tiling.parts > 1) {
      sums = {};
      for_each_row<8>(tiling.parts,
                      [&](int part) { sums += parts[part * (member.shape().channels() + 1)]; });
    }
    if (tiling.tiles == 1) {
      total_of(member, row) = sums;
    } else {
      post(lines + ((tile * tiling.line_entries) + row), sums);
    }
  }
}

// The team synchronises after this.
template <class T, int packs>
__device__ void receive_totals(const Member<T, packs>& member, int tile, ByClass<T>* lines) {
  const Tiling& tiling = member.job.tiling;
  const int rows = member.job.channels + 1;
  const Gathering& plan = tiling.gathering;
  ByClass<T>* relayed = lines + (tiling.tiles * tiling.line_entries);
  const int first = plan.relays ? tile << plan.log_rows : 0;
#pragma unroll 1
  for (int first_row = first; first_row < rows;
       first_row += (plan.relays ? tiling.tiles : 1) << plan.log_rows) {
    if (first_row > first) member.sync_team();
    gather(member, lines, first_row, [&](int row, ByClass<T> total) {
      if (plan.relays) {
        post(relayed + row, total);
      } else {
        total_of(member, row) = total;
      }
    });
  }
  if (plan.relays) await_totals(member, relayed);
}

// Calls `work(row, its totals)` for the group's channels, which its part's lanes share.
template <class T, int packs>
__device__ void for_own_totals(const Member<T, packs>& member, auto work) {
  const ByClass<T>* totals =
      member.template table<ByClass<T>>(member.job.tiling.shared.totals) + 1 + member.first_channel;
#pragma unroll 1
  for (int row = member.part_lane; row < member.real_rows; row += member.job.tiling.part_lanes)
    work(row, totals[row]);
  __syncwarp();
}

// Each warp leaves its part of the pixels' terms and of the gap between the centres in shared
// memory. After the team's next barrier, which it would have met anyway, one thread reports the
// tile's loss: to the batch or, where teams share a sample, to the board.
template <class T, int packs>
class TileLoss {
 public:
  __device__ void leave(const Member<T, packs>& member, Place place, T terms, T gap) {
    place_ = place;
    const ByClass<T> own{member.first_channel == 0 ? terms : 0,
                         member.group_lane < warp_size ? gap : 0};
    const ByClass<T> both = sum_over_lanes(own, member.shape().threads());
    if (member.rank % warp_size == 0) parts(member)[member.warp] = {both.negative, both.positive};
  }

  __device__ void report(const Member<T, packs>& member) {
    const Job<T>& job = member.job;
    if (place_.tile != none && member.rank == member.shape().threads() - 1) {
      const Part all = sum_of_parts(member);
      const T hinge = job.beta - all.gap;
      const T loss = all.terms + (place_.tile != 0 || hinge < 0 ? 0 : hinge);
      if (job.tiling.tiles > 1) {
        post(board_of(job, place_.sample) + place_.tile, ByClass<T>{loss, 0});
      } else if (place_.sample + member.sample < job.samples) {
        job.batch.losses[place_.sample + member.sample] = loss;
      }
    }
    place_.tile = none;
  }

  __device__ static bool centres_too_close(const Member<T, packs>& member) {
    return sum_of_parts(member).gap < member.job.beta;
  }

 private:
  struct alignas(8) Part {
    T terms;
    T gap;
  };
  __device__ static Part* parts(const Member<T, packs>& member) {
    return member.template table<Part>(member.job.tiling.shared.losses);
  }
  __device__ static Part sum_of_parts(const Member<T, packs>& member) {
    Part all{};
    for_each_row<4>(member.job.tiling.team_threads / warp_size, [&](int warp) {
      const Part part = parts(member)[warp];
      all = {all.terms + part.terms, all.gap + part.gap};
    });
    return all;
  }

  static constexpr int none = -1;
  Place place_{0, none};
};

}  // namespace streamlap::kernels::loss
