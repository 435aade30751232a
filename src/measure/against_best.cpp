#include "streamlap/detail/measure/against_best.hpp"

#include <algorithm>
#include <set>
#include <vector>

#include "streamlap/detail/support/sampling.hpp"
#include "streamlap/errors.hpp"

namespace streamlap {
namespace {

constexpr std::size_t finalists_of_any_kind = 2;
constexpr std::size_t most_rounds = 151;
// Shares of the budget, for each rival.
constexpr double screening_share = 0.01;
constexpr double final_share = 0.25;
// A run longer than this share is screened once.
constexpr double one_run_share = 0.1;
// No noise hides a winner this far behind the leader.
constexpr double hopeless = 0.85;

struct Score {
  const Rival* rival;
  double ratio;
};

// In each round the two run first and last, or second and third, which cancels a steady drift.
double in_alternation(const TimedRun& own, const TimedRun& rival, Microseconds budget) {
  std::vector<double> ratios;
  for (Microseconds spent{}; ratios.empty() || (spent < budget && ratios.size() < most_rounds);) {
    const bool own_leads = ratios.size() % 2 == 0;
    const TimedRun& outer = own_leads ? own : rival;
    const TimedRun& inner = own_leads ? rival : own;
    Microseconds outside = outer();
    Microseconds inside = inner();
    inside += inner();
    outside += outer();
    ratios.push_back(own_leads ? outside / inside : inside / outside);
    spent += outside + inside;
  }
  std::ranges::sort(ratios);
  return (ratios[(ratios.size() - 1) / 2] + ratios[ratios.size() / 2]) / 2;
}

// A rival's first run also loads and captures, so it counts only where that cannot show.
double screen(const TimedRun& own, Microseconds own_time, const TimedRun& rival,
              Microseconds budget) {
  const Microseconds first = rival();
  if (own_time > one_run_share * budget) return own_time / first;
  if (own_time < screening_share * budget)
    return in_alternation(own, rival, screening_share * budget);
  const Microseconds beside = own();
  return beside / std::min(first, rival());
}

double meet(const TimedRun& own, const Rival& rival, Microseconds budget) {
  const TimedRun theirs = rival.set_up();
  theirs();
  return in_alternation(own, theirs, budget);
}

std::vector<Score> finalists(std::vector<Score> scores) {
  std::ranges::sort(scores, std::greater(), &Score::ratio);
  std::vector<Score> chosen;
  std::set<int> kinds;
  for (const Score& score : scores) {
    if (score.ratio < hopeless * scores.front().ratio) break;
    if (kinds.insert(score.rival->kind).second || chosen.size() < finalists_of_any_kind)
      chosen.push_back(score);
  }
  return chosen;
}

}  // namespace

std::optional<double> against_best(const TimedRun& own, std::span<const Rival> rivals,
                                   Microseconds budget) {
  const Microseconds own_time = std::min(own(), own());
  std::vector<Score> scores;
  for (const Rival& rival : rivals) {
    try {
      scores.push_back({&rival, screen(own, own_time, rival.set_up(), budget)});
    } catch (const Unsupported&) {  // NOLINT(*-empty-catch): it is no rival on this machine
    }
  }
  if (scores.empty()) return std::nullopt;

  scores = finalists(std::move(scores));
  // Runs so long that a final has no room for one are steady enough to need none.
  if (scores.size() > 1 && own_time <= final_share * budget) {
    for (Score& score : scores) score.ratio = meet(own, *score.rival, final_share * budget);
  }
  return meet(own, *std::ranges::max(scores, {}, &Score::ratio).rival, budget);
}

}  // namespace streamlap
