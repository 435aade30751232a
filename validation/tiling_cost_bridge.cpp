// The loss's planner and cost model behind a C interface, so that the fit uses the very code that
// chooses tilings. fit_tiling_cost.py loads it with ctypes.
#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "kernels/pixel_loss/tiling_cost.hpp"
#include "validation/tiling_name.hpp"

using namespace streamlap::kernels;
using namespace streamlap::kernels::loss;

// A sample of floats on a chip.
struct Problem {  // NOLINT(*-use-internal-linkage): it is part of the interface
  int multiprocessors;
  int shared_bytes;
  int channels;
  int pixels;
  int gradient;

  auto operator<=>(const Problem&) const = default;
  [[nodiscard]] Chip chip() const { return {multiprocessors, shared_bytes}; }
  [[nodiscard]] Sample sample() const {
    return {static_cast<std::size_t>(channels), static_cast<std::size_t>(pixels), sizeof(float),
            gradient != 0};
  }
};

namespace {

// A fit asks for each problem's tilings thousands of times.
const std::vector<Tiling>& tilings_of(const Problem& problem) {
  static std::map<Problem, std::vector<Tiling>> cache;
  const auto [entry, is_new] = cache.try_emplace(problem);
  if (is_new) entry->second = all_tilings(problem.sample(), problem.chip());
  return entry->second;
}

}  // namespace

extern "C" {

int streamlap_constant_count() { return cost_constants.size(); }
// NOLINTNEXTLINE(*-stringview-data-usage): it views a literal
const char* streamlap_constant_name(int index) { return cost_constants.at(index).name.data(); }
double streamlap_constant_value(int index) { return cost_constants.at(index).value; }

// One a line. The text lasts until the next call.
const char* streamlap_tiling_names(const Problem* problem) {
  static std::string names;
  names.clear();
  for (const Tiling& tiling : tilings_of(*problem)) names += tiling_name(tiling) + '\n';
  return names.c_str();
}

// Writes a cost for each of those tilings.
void streamlap_tiling_costs(const Problem* problem, const double* constants, double* costs) {
  CostValues values{};
  std::copy_n(constants, values.size(), values.begin());
  std::ranges::transform(tilings_of(*problem), costs, [&](const Tiling& tiling) {
    return cost_of(tiling, problem->sample(), problem->chip(), values);
  });
}
}
