#include "streamlap/detail/tune/output_check.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include <fmt/format.h>

#include "streamlap/detail/cuda/nvtx.hpp"
#include "streamlap/detail/plan/outline.hpp"
#include "streamlap/detail/support/sampling.hpp"

namespace streamlap {
namespace {

using namespace std::chrono_literals;

constexpr std::byte other_poison = ~unwritten_byte;
constexpr std::size_t places_to_search = 8;
// `torch.compile` changes its code after the second shape, and `cudnn.benchmark` after the first
// call.
constexpr int max_warm_ups = 3;
constexpr std::size_t max_whole_sample = 256 * mebi;
// Every run is checked that is this many times as long as a check. Shorter ones come to this share.
constexpr double hides_a_check = 1 / 0.03;
constexpr double final_share = 0.002;
// Checks of larger samples never take more than that share.
constexpr std::size_t cheap_sample_bytes = mebi;
// A pass in which some array was constant counts for this much.
constexpr double weak_pass = 1.0 / 16;
constexpr Microseconds launch_and_wait = 8us;
// Large enough to show a kernel that reads mapped memory many times over.
constexpr std::size_t mapped_sample_bytes = 4 * mebi;
constexpr double slow_pcie_bytes_per_us = 10e3;

// An odd number of grains, as a chunk may have.
std::size_t half_of_sample(const Subject& subject, std::size_t bytes) {
  const std::size_t grain = aligning_grain(subject.shape);
  const std::size_t wanted = std::max<std::size_t>(2, bytes / bytes_per_item(subject.shape));
  const std::size_t half = wanted < grain ? wanted : ((wanted / grain) | 1U) * grain;
  return std::max<std::size_t>(1, std::min(half, subject.shape.items / 3));
}

std::size_t bytes_of_sample(const Shape& shape, Piece items) {
  std::size_t bytes = 0;
  for (const Array& array : shape.arrays)
    bytes += array.bytes * (stays_resident(array.role) ? 1 : items.count + (2 * array.halo));
  return bytes;
}

struct Variety {
  bool any = false;
  bool all = true;
};

Variety variety_of(const Shape& shape, const Outputs& values) {
  Variety variety;
  for (auto bytes = values.arrays.begin(); const Array& array : shape.arrays) {
    const std::vector<std::byte>& own = *bytes++;
    if (!is_partitioned(array.role) || own.empty()) continue;
    const bool varies =
        !std::equal(own.begin() + static_cast<std::ptrdiff_t>(array.bytes), own.end(), own.begin());
    variety.any |= varies;
    variety.all &= varies;
  }
  // Without such arrays, nothing could be constant.
  variety.any |= variety.all;
  return variety;
}

std::string place_in(const Array& array, Piece items, std::size_t offset) {
  if (!is_partitioned(array.role)) return fmt::format("value {}", offset / array.value_bytes);
  return fmt::format("item {}", items.offset + (offset / array.bytes));
}

// The first value that holds one poison in the first run, and the other in the second.
std::string find_unwritten(const Shape& shape, const Outputs& first, const Outputs& second) {
  for (std::size_t index = 0; const Array& array : shape.arrays) {
    const std::vector<std::byte>& one = first.arrays[index];
    const std::vector<std::byte>& other = second.arrays[index++];
    if (array.role != Role::out && array.role != Role::partial) continue;
    const auto is_all = [&](const std::byte* value, std::byte poison) {
      return std::all_of(value, value + array.value_bytes,
                         [=](std::byte byte) { return byte == poison; });
    };
    for (std::size_t at = 0; at < one.size(); at += array.value_bytes) {
      if (is_all(&one[at], unwritten_byte) && is_all(&other[at], other_poison))
        return fmt::format("'{}' unwritten at {}", array.name, place_in(array, first.items, at));
    }
  }
  return {};
}

}  // namespace

bool OutputCheck::is_due(bool may_hide) const {
  if (checks_ == 0 || (may_hide && last_run_ >= hides_a_check * cost_)) return true;
  if (is_costly_ && time_since_ < hides_a_check * cost_) return false;
  const double gap = std::exp2(static_cast<double>(checks_) - 2);
  return static_cast<double>(runs_since_) >= gap || final_share * time_since_ >= cost_ + last_run_;
}

void OutputCheck::count_run(Microseconds length) {
  ++runs_since_;
  time_since_ += last_run_ = length;
}

Piece OutputCheck::items_around(const Subject& subject, std::size_t edge) const {
  const std::size_t items = subject.shape.items;
  const std::size_t half = half_of_sample(subject, rules_->chunk_bytes);
  // The state at any other item is not known.
  if ((carries_state(subject.shape) && !rules_->ignores_offset) || items < 2 * half)
    return {0, std::min(items, 2 * half)};
  const std::size_t grain = std::gcd(half, aligning_grain(subject.shape));
  const std::size_t first = (std::clamp(edge, half, items - half) / grain * grain) - half;
  return {first, edge >= items ? items - first : 2 * half};
}

std::size_t OutputCheck::pick_edge(const Plan& plan) {
  if (is_proven() && random_() % 4 == 0) return random_() % 2 == 0 ? 0 : plan.shape.items;
  if (plan.chunks.size() == 1)
    return plan.window.count != 0 ? plan.window.count : plan.shape.items / 2;
  return plan.chunks[1 + (random_() % (plan.chunks.size() - 1))].offset;
}

std::optional<Piece> OutputCheck::find_varied(const Subject& subject, std::size_t edge) {
  for (std::size_t tried = 0; tried < places_to_search; ++tried) {
    const Piece items = items_around(subject, edge);
    if (variety_of(subject.shape, samples_->read(subject, items, goes_up)).any) return items;
    edge = std::uniform_int_distribution<std::size_t>(0, subject.shape.items)(random_);
  }
  return std::nullopt;
}

std::string OutputCheck::survey(const Subject& subject) {
  const NvtxRange range("output check");
  const Piece last = items_around(subject, subject.shape.items);
  Outputs together;
  std::string fault = examine(subject, last, together);
  // With thick halos, a sample is much of the run.
  const std::size_t halo = std::ranges::max(subject.shape.arrays, {}, &Array::halo).halo;
  const bool is_cheap = 2 * halo * bytes_per_item(subject.shape) <= mapped_sample_bytes;
  if (fault.empty() && last.offset != 0 && is_cheap)
    fault = examine(subject, items_around(subject, 0), together);
  surveyed_ = fault.empty();
  return fault;
}

std::string OutputCheck::check(const Subject& subject, Piece items) {
  const NvtxRange range("output check");
  std::string fault;
  const Microseconds cost = host_time([&] { fault = examine(subject, items, expected_); });
  for (const std::size_t half : {2, 3}) {
    if (!fault.empty() || !rules_->tries_tiny_chunks || is_proven() || items.count <= 2 * half)
      break;
    Outputs together;
    fault = examine(subject, {items.offset + (items.count / 2) - half, 2 * half}, together);
  }
  if (!fault.empty()) return fault;
  // One that met a warm-up or a delay must not put the next ones off.
  cost_ = checks_++ == 0 ? cost : std::min(cost, 1.25 * cost_);
  is_costly_ = bytes_of_sample(subject.shape, items) > cheap_sample_bytes;
  runs_since_ = 0;
  time_since_ = {};
  if (is_proven() || items.count < 2) return {};
  const Variety inputs = variety_of(subject.shape, samples_->read(subject, items, goes_up));
  if (inputs.any) passes_ += inputs.all && variety_of(subject.shape, expected_).all ? 1 : weak_pass;
  return {};
}

std::string OutputCheck::examine(const Subject& subject, Piece items, Outputs& together) {
  together = samples_->run(subject, {.items = items, .timed = !surveyed_});
  const Outputs divided = samples_->run(
      subject, {.items = items, .chunks = 2, .poison = other_poison, .timed = !surveyed_});
  if (!surveyed_) {
    const Microseconds launch = std::min(together.shortest_launch, divided.shortest_launch);
    const Microseconds beyond = std::max(launch - launch_and_wait, Microseconds::zero());
    launch_cost_ = std::min(beyond, launch_cost_.value_or(beyond));
  }
  if (std::string fault = unwritten_fault(subject, together, divided); !fault.empty()) return fault;
  if (difference(subject.shape, together, divided, Leeway::none()).empty()) return {};
  return explain(subject, items, together);
}

std::string OutputCheck::unwritten_fault(const Subject& subject, const Outputs& first,
                                         const Outputs& second) {
  std::string unwritten = find_unwritten(subject.shape, first, second);
  if (unwritten.empty()) return {};
  // Its grid may only be too small for a chunk of this length.
  if (traffic_of(subject.shape) <= max_whole_sample) {
    const Piece all{0, subject.shape.items};
    const Outputs whole = samples_->run(subject, {.items = all});
    std::string always = find_unwritten(
        subject.shape, whole, samples_->run(subject, {.items = all, .poison = other_poison}));
    if (always.empty()) return "in chunks, the launch leaves " + unwritten;
    unwritten = std::move(always);
  }
  throw LaunchFault(fmt::format(
      "the launch leaves {}; it has to write all of an output, unless that is also an input",
      unwritten));
}

std::string OutputCheck::explain(const Subject& subject, Piece items, Outputs& together) {
  const Shape& shape = subject.shape;
  Outputs again;
  for (int warm_up = 0; warm_up < max_warm_ups; ++warm_up) {
    if (warm_up != 0) together = std::move(again);
    again = samples_->run(subject, {.items = items});
    if (difference(shape, together, again, Leeway::none()).empty()) break;
  }
  // Sums by atomics never quite repeat.
  double noise = Leeway::least_noise;
  while (!difference(shape, together, again, Leeway::noise(noise)).empty()) {
    if (noise > Leeway::most_noise)
      return "in two runs of the same items, " + difference(shape, together, again, Leeway::none());
    noise *= 10;
  }
  if (noise != Leeway::least_noise) noise *= 10;

  const Outputs poisoned = samples_->run(subject, {.items = items, .poison = other_poison});
  if (const std::string read = difference(shape, together, poisoned, Leeway::noise(noise));
      !read.empty()) {
    throw LaunchFault(fmt::format(
        "the launch reads an output before it writes it: with other bytes there, {}", read));
  }
  const Outputs divided = samples_->run(subject, {.items = items, .chunks = 2});
  if (difference(shape, together, divided, Leeway::none()).empty()) return {};
  if (const std::string gross = difference(shape, together, divided, Leeway::rounding());
      !gross.empty())
    return "when the items are divided, " + gross;
  // Whoever gives a tolerance has said what rounding is.
  std::string fault =
      rules_->tolerance || rules_->share ? "" : dependence(subject, together, noise);
  rounds_ |= fault.empty();
  return fault;
}

std::string OutputCheck::dependence(const Subject& subject, const Outputs& together, double noise) {
  const Piece items = together.items;
  const std::size_t cut = items.count / 2;
  const auto compare = [&](const SampleRuns::Sample& sample, Piece common) -> std::string {
    const std::string found = difference(subject.shape, together, samples_->run(subject, sample),
                                         Leeway::noise(noise), common);
    return found.empty() ? "" : "among other items, " + found;
  };
  const Piece first{items.offset, cut};
  const Piece second{items.offset + cut, items.count - cut};
  // Libraries may also round by an item's place in its chunk, so this is the better test.
  if (rules_->ignores_offset) {
    // Only an output that has a place for each item can be compared in part.
    if (carries_state(subject.shape) || has_role(subject.shape, Role::packed)) return {};
    const std::string fault = compare({.items = items, .repeated = SampleRuns::Half::first}, first);
    return !fault.empty() ? fault
                          : compare({.items = items, .repeated = SampleRuns::Half::second}, second);
  }
  if (carries_state(subject.shape)) return {};
  const std::size_t after = subject.shape.items - items.offset - items.count;
  const std::size_t shift = std::min(cut, std::max(after, items.offset));
  if (shift == 0) return "the items are too few to tell rounding from a dependence on others";
  const Piece moved{after >= shift ? items.offset + shift : items.offset - shift, items.count};
  return compare({.items = moved}, {std::max(moved.offset, items.offset), items.count - shift});
}

std::string OutputCheck::confirm(const Subject& subject) {
  const Outputs actual = samples_->read(subject, expected_.items, comes_down);
  const auto within = [&](Leeway leeway) {
    return difference(subject.shape, expected_, actual, leeway, expected_.items);
  };
  if (within(Leeway::none()).empty()) return {};
  // Libraries round otherwise only from some length on. A launch that knows its place and has not
  // rounded so far gets less room, unless its input has gone.
  const bool is_expected =
      rounds_ || rules_->ignores_offset || works_in_place(subject.shape, subject.arrays);
  const std::string fault = within(is_expected ? Leeway::rounding() : Leeway::slight_rounding());
  rounds_ |= fault.empty();
  return fault.empty() ? "" : "between the run and a separate one of a few items, " + fault;
}

std::string OutputCheck::mapping_fault(const Subject& subject, Piece near, bool may_be_slow) try {
  const NvtxRange range("output check");
  const std::size_t wanted =
      std::min(mapped_sample_bytes / bytes_per_item(subject.shape), subject.shape.items / 4);
  const Piece items{near.offset,
                    std::min(std::max(near.count, wanted), subject.shape.items - near.offset)};
  const Outputs copied = samples_->run(subject, {.items = items, .timed = true});
  const Outputs mapped = samples_->run(subject, {.items = items, .mapped = true, .timed = true});
  const std::string fault =
      difference(subject.shape, copied, mapped, rounds_ ? Leeway::rounding() : Leeway::none());
  if (!fault.empty()) return "on mapped memory, " + fault;
  const Microseconds crossing(static_cast<double>(items.count * bytes_per_item(subject.shape)) /
                              slow_pcie_bytes_per_us);
  const bool is_slow = mapped.all_launches > 2 * (copied.all_launches + crossing) + 100us;
  return is_slow && !may_be_slow ? "its kernel is slow on mapped memory" : "";
} catch (const std::exception& error) {
  if (context_is_lost()) throw;
  return error.what();
}

std::string OutputCheck::difference(const Shape& shape, const Outputs& expected,
                                    const Outputs& actual, Leeway leeway,
                                    std::optional<Piece> items) const {
  for (std::size_t index = 0; index < shape.arrays.size(); ++index) {
    const Array& array = shape.arrays[index];
    std::span wanted(expected.arrays[index]);
    std::span found(actual.arrays[index]);
    if (wanted.empty() && found.empty()) continue;
    if (items) {
      if (!is_partitioned(array.role)) continue;
      wanted = wanted.subspan((items->offset - expected.items.offset) * array.bytes,
                              items->count * array.bytes);
      found = found.subspan((items->offset - actual.items.offset) * array.bytes,
                            items->count * array.bytes);
    }
    if (wanted.size() == found.size() &&
        std::memcmp(wanted.data(), found.data(), wanted.size()) == 0)
      continue;
    std::optional<Tolerance> tolerance;
    if (!leeway.is_none()) {
      tolerance =
          rules_->tolerance.value_or(tolerance_for(wanted, array.number, leeway, rules_->share));
    }
    if (const auto offset = first_difference(wanted, found, array.number, tolerance)) {
      return fmt::format("'{}' differs at {}", array.name,
                         place_in(array, items.value_or(expected.items), *offset));
    }
  }
  return {};
}

}  // namespace streamlap
