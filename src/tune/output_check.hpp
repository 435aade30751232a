#pragma once

#include <cstddef>
#include <optional>
#include <random>
#include <stdexcept>
#include <string>

#include "streamlap/detail/tune/sample_runs.hpp"

namespace streamlap {

// The launch cannot be run in chunks as it is.
struct LaunchFault : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

struct CheckRules {
  // Either replaces the check's own idea of rounding: a tolerance, or a share of a value's size
  // plus the typical one.
  std::optional<Tolerance> tolerance;
  std::optional<double> share;
  // The launch is a function of its items alone, so it may be given some in place of others. Any
  // state is their reduction, which begins afresh with each sample.
  bool ignores_offset = false;
  // About the size of each of a sample's two chunks.
  std::size_t chunk_bytes = 8 * kibi;
  // Whether to try chunks of two and of three items as well. They show a reduction that is only
  // nearly the same when divided, as a variance is, and a choice of every nth item.
  bool tries_tiny_chunks = false;
};

// Finds out whether a launch may be divided, from separate runs of a few items: together, and as
// two chunks. If those differ only a little, another run of the same length among other neighbours
// tells rounding, which follows the length, from a dependence on other items or on the position.
//
// Each function that gives a text gives the fault that it found, or nothing. Those that launch
// throw `LaunchFault` for an output that the launch leaves unwritten, or reads.
class OutputCheck {
 public:
  // NOLINTNEXTLINE(*-random-generator-seed): a failure has to repeat
  OutputCheck(SampleRuns& samples, const CheckRules& rules) : samples_(&samples), rules_(&rules) {}

  // A function can change, so checks go on: for every run that hides one, and for a thinning share
  // of shorter ones.
  [[nodiscard]] bool is_due(bool may_hide) const;
  void count_run(Microseconds length);

  // Whether checks have passed that could have failed.
  [[nodiscard]] bool is_proven() const { return passes_ >= 1; }
  [[nodiscard]] bool has_surveyed() const { return surveyed_; }
  // Whether the results' last bits follow the division.
  [[nodiscard]] bool rounds() const { return rounds_; }
  // What a launch on a few items costs, beyond an empty kernel.
  [[nodiscard]] Microseconds launch_cost() const { return launch_cost_.value_or(Microseconds{}); }

  // Both ends of the arrays, where launches have their special cases.
  std::string survey(const Subject& subject);
  // Where one of the plan's chunks begins, or now and then an end of the arrays.
  std::size_t pick_edge(const Plan& plan);
  // Items near `edge` whose inputs differ, or others if those do not. Empty if it finds none.
  std::optional<Piece> find_varied(const Subject& subject, std::size_t edge);
  [[nodiscard]] Piece items_around(const Subject& subject, std::size_t edge) const;
  std::string check(const Subject& subject, Piece items);
  // After the run: its outputs against those of the last `check`.
  std::string confirm(const Subject& subject);
  // Why the launch should not get mapped memory.
  std::string mapping_fault(const Subject& subject, Piece near, bool may_be_slow);

 private:
  std::string examine(const Subject& subject, Piece items, Outputs& together);
  std::string explain(const Subject& subject, Piece items, Outputs& together);
  std::string unwritten_fault(const Subject& subject, const Outputs& first, const Outputs& second);
  [[nodiscard]] std::string dependence(const Subject& subject, const Outputs& together,
                                       double noise);
  // With `items`, it compares only those, and so only arrays that have items.
  [[nodiscard]] std::string difference(const Shape& shape, const Outputs& expected,
                                       const Outputs& actual, Leeway leeway,
                                       std::optional<Piece> items = {}) const;

  SampleRuns* samples_;
  const CheckRules* rules_;
  std::minstd_rand random_;
  Outputs expected_;
  bool surveyed_ = false;
  bool is_costly_ = false;
  bool rounds_ = false;
  std::optional<Microseconds> launch_cost_;
  double passes_ = 0;
  std::size_t checks_ = 0;
  std::size_t runs_since_ = 0;
  Microseconds time_since_{};
  Microseconds last_run_{};
  Microseconds cost_{};
};

}  // namespace streamlap
