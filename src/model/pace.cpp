#include "streamlap/detail/model/pace.hpp"

#include <algorithm>

namespace streamlap {

double matching_pace(const Shape& shape, const MachineProfile& profile) {
  // Ahead of the upload, so that a download that is held up once catches up.
  constexpr double pace_to_spare = 1.08;
  if (bytes_up(shape) == 0 || bytes_down(shape) == 0) return 0;
  const double ratio =
      static_cast<double>(bytes_down(shape)) / static_cast<double>(bytes_up(shape));
  const double pace = pace_to_spare * std::max(profile.h2d_gbps, profile.mapped_h2d_gbps) * ratio;
  if (pace >= profile.mapped_d2h_gbps) {
    // PCIe cannot carry both at that rate, so each gets its share of what it can.
    const double share = pace_to_spare * profile.paced_total_gbps * ratio / (1 + ratio);
    return share < profile.mapped_d2h_gbps ? share : 0;
  }
  // Of a download that is far shorter, even bursts do no harm.
  constexpr double least_share = 0.05;
  return pace > least_share * profile.mapped_d2h_gbps ? pace : 0;
}

}  // namespace streamlap
