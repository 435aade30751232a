#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "streamlap/executor.hpp"
#include "streamlap/profile.hpp"

namespace streamlap {

// Measures the current device, in about two seconds, with 128 MiB each of pinned and of device
// memory. With less device memory allowed or free it takes less, and throws `Unsupported` below
// 16 MiB.
MachineProfile calibrate(std::size_t device_memory = 0);

// Two values agree if they differ by at most `absolute + relative * |expected|`.
struct Tolerance {
  double absolute = 0;
  double relative = 0;
};

// What became of one candidate.
struct Trial {
  PlanSpec spec;
  std::optional<Microseconds> time;  // of a run, if it was timed
  std::string dropped;               // why it could not be chosen; empty if it could
  bool wrong = false;                // its output depends on where chunks end
};

struct TuneReport {
  PlanSpec chosen;
  bool loaded = false;  // from `TuneOptions::saved_choices`
  std::vector<Trial> trials;
};

// A line for each candidate.
std::string describe(const TuneReport& report);

struct TuneOptions {
  std::optional<MachineProfile> profile;  // without one, PCIe is measured briefly
  std::vector<int> devices;               // empty for the current one
  std::size_t device_memory = 0;          // the most a plan may take on each; 0 for what is free
  std::size_t pinned_memory = default_pinned_memory;  // the most a plan may take for staging
  // No run starts after this, but the first.
  Microseconds time_budget = std::chrono::seconds(1);
  // For the arrays that declare a floating-point `Number`. Without one, the check finds out
  // what is rounding.
  std::optional<Tolerance> tolerance;
  // Lets a plan register the arrays during each run. Nothing else may then use them with CUDA.
  bool may_register = false;
  // A JSON file of choices, by card, shape and kind of memory. One that is missing is added.
  std::filesystem::path saved_choices;
  TuneReport* report = nullptr;  // filled in, if given
  // Off for a launch whose outputs never repeat, such as one that adds noise. Nothing then shows
  // whether it may be divided into chunks.
  bool compares_outputs = true;
};

// Runs the workload as a `Pipeline` would, again and again, and returns the fastest plan. If the
// output check finds that the work does not divide, it warns on standard error and keeps it in one
// chunk; so it does if the inputs are constant and prove nothing.
//
// It works on scratch copies of the outputs, and never calls `finish`. The plan suits any arrays of
// this shape that are in the same kinds of memory. It throws what a run throws, and `UsageError`
// for a file of choices that it cannot read.
Plan tune(Workload& workload, const HostArrays& arrays, const TuneOptions& options = {});

}  // namespace streamlap
