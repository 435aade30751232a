#include "streamlap/detail/model/fit.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <valarray>

#include "streamlap/detail/model/model.hpp"

namespace streamlap {
namespace {

constexpr std::array costs{&MachineProfile::copy_call_us,    &MachineProfile::launch_call_us,
                           &MachineProfile::event_call_us,   &MachineProfile::copy_us,
                           &MachineProfile::round_trip_us,   &MachineProfile::handoff_us,
                           &MachineProfile::switch_us,       &MachineProfile::small_batch_us,
                           &MachineProfile::many_streams_us, &MachineProfile::small_upload_us,
                           &MachineProfile::event_us,        &MachineProfile::duplex_copy_us,
                           &MachineProfile::move_us};
// Keeps a cost that the observations say little about near its direct reading.
constexpr double pull_to_start = 0.005;
// Errors count as squares below this, and by their size above it, so that one disturbed
// observation cannot drag the fit.
constexpr double usual_error = 0.02;
constexpr double nudge_us = 0.1;
constexpr int most_rounds = 8;
constexpr int sweeps = 100;

// Of each observation, as the logarithm of a ratio.
using Errors = std::valarray<double>;

class Fit {
 public:
  Fit(const MachineProfile& start, const std::vector<Observation>& observations)
      : start_(&start), observations_(&observations) {}

  [[nodiscard]] Errors errors_of(const MachineProfile& profile) const {
    Errors errors(observations_->size());
    for (std::size_t index = 0; const auto& [plan, kernel, time] : *observations_)
      errors[index++] = std::log(predict(plan, profile, kernel).value_or(time) / time);
    return errors;
  }

  [[nodiscard]] double misfit(const MachineProfile& profile) const {
    double total = softened(errors_of(profile)).sum();
    for (const auto cost : costs)
      total += pull_to_start * std::pow(profile.*cost - start_->*cost, 2);
    return total;
  }

  // The best costs, were the errors linear in them. Simulating is slow, and this is not.
  [[nodiscard]] MachineProfile linear_step(MachineProfile profile) const {
    Errors errors = errors_of(profile);
    std::vector<Errors> slopes;
    for (const auto cost : costs) {
      MachineProfile nudged = profile;
      nudged.*cost += nudge_us;
      slopes.emplace_back((errors_of(nudged) - errors) / nudge_us);
    }
    for (int sweep = 0; sweep < sweeps; ++sweep) {
      for (std::size_t index = 0; const auto cost : costs) {
        const Errors& slope = slopes[index++];
        const Errors weighted = slope / softened(errors);
        const double gradient =
            (weighted * errors).sum() + (2 * pull_to_start * (profile.*cost - start_->*cost));
        const double curvature = (weighted * slope).sum() + (2 * pull_to_start);
        const double change = std::max(-gradient / curvature, -(profile.*cost));
        profile.*cost += change;
        errors += change * slope;
      }
    }
    return profile;
  }

 private:
  static Errors softened(const Errors& errors) {
    return std::sqrt((errors * errors) + (usual_error * usual_error));
  }

  const MachineProfile* start_;
  const std::vector<Observation>* observations_;
};

}  // namespace

MachineProfile fit_costs(const MachineProfile& start,
                         const std::vector<Observation>& observations) {
  if (observations.empty()) return start;
  const Fit fit(start, observations);
  MachineProfile best = start;
  double least = fit.misfit(best);
  for (int round = 0; round < most_rounds; ++round) {
    const MachineProfile from = best;
    const MachineProfile to = fit.linear_step(from);
    const double before = least;
    for (const double share : {1.0, 0.5, 0.25}) {
      MachineProfile trial = from;
      for (const auto cost : costs) trial.*cost = std::lerp(from.*cost, to.*cost, share);
      if (const double misfit = fit.misfit(trial); misfit < least) {
        best = trial;
        least = misfit;
      }
    }
    if (least == before) break;
  }
  return best;
}

Rates rates_while_both_run(Rates overall, Rates alone) {
  // A direction that waited throughout still needs a rate.
  constexpr double least_share = 0.02;
  // Times are for one byte.
  const double together = 1 / std::max(overall.h2d, overall.d2h);
  const auto rate = [&](double mean, double at_last) {
    const double moved = 1 - (((1 / mean) - together) * at_last);
    return std::clamp(moved / together, least_share * at_last, at_last);
  };
  return {rate(overall.h2d, alone.h2d), rate(overall.d2h, alone.d2h)};
}

}  // namespace streamlap
