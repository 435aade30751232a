#include "streamlap/detail/measure/against_best.hpp"

#include <algorithm>
#include <vector>

#include "streamlap/detail/support/contest.hpp"
#include "streamlap/errors.hpp"

namespace streamlap {
namespace {

constexpr std::size_t most_rounds = 151;
// Shares of the budget: for one trial, for a run so long that it needs no second look, and for all
// of the contest.
constexpr double trial_share = 0.01;
constexpr double one_run_share = 0.1;
constexpr double contest_share = 7;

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
double trial(const TimedRun& own, Microseconds own_time, const TimedRun& rival,
             Microseconds budget) {
  const Microseconds first = rival();
  if (own_time > one_run_share * budget) return own_time / first;
  if (own_time < trial_share * budget) return in_alternation(own, rival, trial_share * budget);
  const Microseconds before = own();
  const Microseconds second = rival();
  return std::min(before, own()) / std::min(first, second);
}

}  // namespace

std::optional<double> against_best(const TimedRun& own, std::span<const Rival> rivals,
                                   Microseconds budget) {
  const Microseconds own_time = std::min(own(), own());
  const Microseconds trial_time = std::max(4 * own_time, trial_share * budget);
  const auto most_trials =
      std::max(rivals.size(), static_cast<std::size_t>(contest_share * budget / trial_time));
  Contest contest(rivals.size());
  for (std::size_t trials = 0; trials < most_trials; ++trials) {
    const std::optional<std::size_t> next = contest.next();
    if (!next) break;
    try {
      contest.record(own_time / trial(own, own_time, rivals[*next](), budget));
    } catch (const Unsupported&) {
      contest.withdraw(*next);
    }
  }
  const std::optional<std::size_t> winner = contest.leader();
  if (!winner) return std::nullopt;
  const TimedRun theirs = rivals[*winner]();
  theirs();
  return in_alternation(own, theirs, budget);
}

}  // namespace streamlap
