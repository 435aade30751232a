#include "streamlap/detail/model/fit.hpp"

#include <array>
#include <cmath>

#include "streamlap/detail/model/model.hpp"

namespace streamlap {
namespace {

constexpr std::array costs{&MachineProfile::copy_call_us, &MachineProfile::launch_call_us,
                           &MachineProfile::event_call_us, &MachineProfile::copy_us,
                           &MachineProfile::round_trip_us};
constexpr std::array steps_us{1.0, 0.5, 0.25, 0.125, 0.0625};
constexpr int most_sweeps = 8;
// Keeps a cost that the observations say little about near its direct reading.
constexpr double pull_to_start = 0.002;

// Absolute errors, so that one disturbed observation cannot drag the fit.
double misfit(const MachineProfile& profile, const MachineProfile& start,
              const std::vector<Observation>& observations) {
  double total = 0;
  for (const auto& [plan, kernel, time] : observations) {
    total += std::abs(std::log(predict(plan, profile, kernel).value_or(time) / time));
  }
  for (const auto cost : costs) total += pull_to_start * std::pow(profile.*cost - start.*cost, 2);
  return total;
}

}  // namespace

MachineProfile fit_costs(const MachineProfile& start,
                         const std::vector<Observation>& observations) {
  MachineProfile best = start;
  double least = misfit(best, start, observations);
  const auto improves = [&](double MachineProfile::* cost, double change) {
    MachineProfile trial = best;
    trial.*cost += change;
    const double result = trial.*cost < 0 ? least : misfit(trial, start, observations);
    if (result >= least) return false;
    best = trial;
    least = result;
    return true;
  };
  for (const double step : steps_us) {
    bool moved = true;
    for (int sweep = 0; moved && sweep < most_sweeps; ++sweep) {
      moved = false;
      for (const auto cost : costs) moved |= improves(cost, step) || improves(cost, -step);
    }
  }
  return best;
}

}  // namespace streamlap
