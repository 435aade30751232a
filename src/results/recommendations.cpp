#include "streamlap/detail/results/recommendations.hpp"

#include <algorithm>
#include <map>

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace streamlap {
namespace {

// Less is within what two rows of one run differ by.
constexpr double least_gain = 1.05;

double time_of(const Row& row) { return row.real_us.value_or(0); }

// The fastest pipeline of one problem from one kind of memory.
struct Winner {
  const Row* row = nullptr;
  std::optional<double> plain_copies_us;

  void consider(const Row& rival) {
    if (row == nullptr || time_of(rival) < time_of(*row)) row = &rival;
    if (rival.id.schedule == "serial" && rival.id.memory == "pageable")
      plain_copies_us = time_of(rival);
  }
  [[nodiscard]] double gain() const {
    return plain_copies_us ? *plain_copies_us / time_of(*row) : row->figures.speedup.value_or(1);
  }
};

using WinnerBySize = std::map<std::size_t, Winner>;

struct Sweep {
  WinnerBySize pinned;
  WinnerBySize ordinary;
  std::size_t rows = 0;
};

std::string amount(const Row& row) {
  const double bytes = row.figures.bytes_h2d.value_or(0) + row.figures.bytes_d2h.value_or(0);
  return bytes > 0 ? format_bytes(static_cast<std::size_t>(bytes))
                   : format_count(row.id.size.value_or(0)) + " elements";
}

std::string schedule_advice(std::string_view memory, const WinnerBySize& winners) {
  const Winner& largest = winners.rbegin()->second;
  const Row& best = *largest.row;
  const char* baseline = largest.plain_copies_us ? "plain copies" : "one stream";
  if (largest.gain() < least_gain) {
    return fmt::format("From {} memory, no schedule that ran beats {} at {}.", memory, baseline,
                       amount(best));
  }
  std::string text = fmt::format("From {} memory, use {}", memory, plan_name(best.id));
  if (best.id.schedule == "auto" && !best.figures.label.empty())
    text += fmt::format(" ({})", best.figures.label);
  text += fmt::format(": {:.2f}x as fast as {} at {}", largest.gain(), baseline, amount(best));
  if (const auto share = best.figures.bound_efficiency)
    text += fmt::format(", and {:.2f} of the bound", *share);
  if (winners.size() == 1) return text + '.';

  auto paying = std::prev(winners.end());
  while (paying != winners.begin() && std::prev(paying)->second.gain() >= least_gain) --paying;
  const Row& smallest = *paying->second.row;
  text += fmt::format(". It pays from {}", amount(smallest));
  if (&smallest != &best)
    text += fmt::format(" ({:.2f}x, with {})", paying->second.gain(), plan_name(smallest.id));
  return text + (paying == winners.begin()
                     ? ", the least measured."
                     : fmt::format(", and not at {}.", amount(*std::prev(paying)->second.row)));
}

// Empty unless some size ran from both kinds of memory.
std::string memory_advice(const Sweep& sweep) {
  std::vector<std::string> gains;
  std::vector<std::string> ties;
  for (const auto& [size, pinned] : sweep.pinned) {
    if (!sweep.ordinary.contains(size)) continue;
    const double gain = time_of(*sweep.ordinary.at(size).row) / time_of(*pinned.row);
    if (gain < least_gain) {
      ties.push_back(amount(*pinned.row));
    } else {
      gains.push_back(fmt::format("{:.2f}x at {}", gain, amount(*pinned.row)));
    }
  }
  std::string no_gain =
      ties.empty() ? "" : fmt::format("Pinning gains under 5% at {}.", fmt::join(ties, ", "));
  if (gains.empty()) return no_gain;
  return fmt::format(
      "Pin the buffers that you reuse: over the best from ordinary memory it gains {}. {}",
      fmt::join(gains, ", "), no_gain);
}

std::string frames_advice(const std::vector<Row>& rows) {
  std::vector<std::string> gains;
  for (const Row& pipeline : rows) {
    if (pipeline.id.family != "frames" || pipeline.id.variant != "pipeline") continue;
    CaseId rival = pipeline.id;
    rival.variant = "by_hand";
    const auto by_hand =
        std::ranges::find(rows, rival.name(), [](const Row& row) { return row.id.name(); });
    if (by_hand == rows.end()) continue;
    gains.push_back(fmt::format("{:.2f}x ({}, {} elements)", time_of(*by_hand) / time_of(pipeline),
                                rival.memory, rival.size.value_or(0)));
  }
  if (gains.empty()) return "";
  return fmt::format("On a series of frames, Pipeline's speed over a double buffer by hand is {}.",
                     fmt::join(gains, ", "));
}

}  // namespace

std::vector<std::string> recommendations(const std::vector<Row>& rows) {
  std::map<std::string, Sweep> sweeps;
  for (const Row& row : rows) {
    if (row.id.family != "pipeline") continue;
    Sweep& sweep = sweeps[workload_name(row.id)];
    const bool is_pinned = row.id.memory == "pinned" || row.id.memory == "mapped";
    (is_pinned ? sweep.pinned : sweep.ordinary)[row.id.size.value_or(0)].consider(row);
    ++sweep.rows;
  }

  std::vector<std::string> paragraphs;
  if (!sweeps.empty()) {
    // The workload that was measured most thoroughly speaks for the machine.
    const auto& [name, sweep] =
        *std::ranges::max_element(sweeps, {}, [](const auto& entry) { return entry.second.rows; });
    if (!sweep.pinned.empty()) paragraphs.push_back(schedule_advice("pinned", sweep.pinned));
    if (!sweep.ordinary.empty()) paragraphs.push_back(schedule_advice("ordinary", sweep.ordinary));
    paragraphs.push_back(memory_advice(sweep));
    paragraphs.push_back(
        fmt::format("That is for {}, by the bytes that cross the link in one run.", name));
  }
  paragraphs.push_back(frames_advice(rows));
  std::erase(paragraphs, "");
  return paragraphs;
}

std::string workload_name(const CaseId& id) {
  return CaseId{.workload = id.workload, .variant = id.variant, .dtype = id.dtype}.name();
}

std::string plan_name(const CaseId& id) {
  return CaseId{
      .schedule = id.schedule, .memory = id.memory, .streams = id.streams, .chunks = id.chunks}
      .name();
}

}  // namespace streamlap
