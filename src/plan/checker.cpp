#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include <fmt/format.h>

#include "streamlap/detail/plan/interval_map.hpp"
#include "streamlap/plan.hpp"

namespace streamlap {
namespace {

// For each lane, the latest of its steps that is known to be complete.
using Clock = std::vector<std::optional<std::size_t>>;

void advance(Clock& clock, const Clock& other) {
  std::ranges::transform(clock, other, clock.begin(),
                         [](auto a, auto b) { return std::max(a, b); });
}

// Which array's bytes a run of memory holds.
struct Content {
  std::size_t array = 0;
  std::size_t shift = 0;    // offset in the caller's array less position here, modulo 2^64
  std::size_t version = 0;  // 0 as given and 1 once computed; if carried, the items advanced

  bool operator==(const Content&) const = default;
};

struct Cell {
  std::optional<Content> content;
  std::optional<std::size_t> writer;
  std::map<std::size_t, std::size_t> reader_on_lane;
};

class Checker {
 public:
  explicit Checker(const Plan& plan)
      : plan_(&plan),
        clocks_(plan.lanes(), Clock(plan.lanes())),
        recorded_(plan.events),
        computed_(plan.chunks.size()) {}

  void run() {
    check_partition();
    for_each_host_cell(goes_up, [](std::size_t array, std::size_t, Cell& cell) {
      cell.content = Content{array, 0, 0};
    });
    for (current_ = 0; current_ < plan_->steps.size(); ++current_) take_step();
    for_each_host_cell(comes_down, [&](std::size_t array, std::size_t begin, const Cell& cell) {
      if (cell.content == Content{array, 0, 1}) return;
      throw PlanError(fmt::format("array '{}' does not end with its result from byte {}",
                                  plan_->shape.arrays[array].name, begin));
    });
    if (std::ranges::find(computed_, false) != computed_.end()) {
      throw PlanError("a chunk is never computed");
    }
  }

 private:
  [[nodiscard]] const Step& step() const { return plan_->steps[current_]; }
  [[nodiscard]] std::size_t lane_of(std::size_t index) const {
    return plan_->number_of(plan_->steps[index].lane);
  }

  [[noreturn]] void fail(std::string_view fault) const {
    throw PlanError(fmt::format("step {} ({} on {} {}) {}", current_, describe(step()),
                                step().lane.on_host ? "worker" : "stream", step().lane.index,
                                fault));
  }

  void check_partition() const {
    std::size_t next = 0;
    for (const Piece piece : plan_->chunks) {
      if (piece.offset != next || piece.count == 0)
        throw PlanError("the chunks are not consecutive");
      next += piece.count;
    }
    if (next != plan_->shape.items) throw PlanError("the chunks do not cover the items");
  }

  [[nodiscard]] std::size_t host_size(std::size_t array) const {
    return host_bytes(plan_->shape, plan_->shape.arrays[array], plan_->chunks.size());
  }

  void for_each_host_cell(bool (*wanted)(Role), auto&& visit) {
    for (std::size_t array = 0; array < plan_->shape.arrays.size(); ++array) {
      if (!wanted(plan_->shape.arrays[array].role)) continue;
      memory_[{Space::host, array}].for_each(
          0, host_size(array),
          [&](std::size_t begin, std::size_t, Cell& cell) { visit(array, begin, cell); });
    }
  }

  void take_step() {
    const Lane lane = step().lane;
    if (lane.index >= (lane.on_host ? plan_->workers : plan_->streams)) fail("has no such lane");
    Clock& clock = clocks_[lane_of(current_)];
    advance(clock, clocks_[plan_->number_of(Lane::worker(plan_->issuer_of(lane)))]);
    clock[lane_of(current_)] = current_;

    switch (step().kind) {
      case StepKind::record:
        if (event()) fail("records an event a second time");
        event() = clock;
        return;
      case StepKind::wait:
        if (const auto& recorded = event()) return advance(clock, *recorded);
        fail("waits for an event that has not been recorded");
      case StepKind::compute: return compute();
      case StepKind::register_memory:
      case StepKind::unregister_memory:
        for (const Range& range : step().views) access(range, true, [](auto...) {});
        return;
      case StepKind::upload:
      case StepKind::download:
      case StepKind::host_copy:
        for (const Transfer& transfer : step().transfers) copy(transfer);
    }
  }

  std::optional<Clock>& event() {
    if (step().event >= recorded_.size()) fail("has no such event");
    return recorded_[step().event];
  }

  void require_after(std::optional<std::size_t> earlier) const {
    if (!earlier || clocks_[lane_of(current_)][lane_of(*earlier)] >= earlier) return;
    fail(fmt::format("races with step {} ({})", *earlier, describe(plan_->steps[*earlier])));
  }

  void require_in_bounds(const Range& range) const {
    const bool on_host = range.space == Space::host;
    if (range.buffer >= (on_host ? plan_->shape.arrays.size() : plan_->spec.devices) ||
        range.end() > (on_host ? host_size(range.buffer) : plan_->arena_bytes)) {
      fail("reaches past its buffer");
    }
    if (range.space == Space::device &&
        (step().lane.on_host || range.buffer != plan_->device_of(step().lane))) {
      fail("touches a device that its lane is not on");
    }
  }

  void access(const Range& range, bool writes, auto&& visit) {
    require_in_bounds(range);
    memory_[{range.space, range.buffer}].for_each(
        range.begin, range.end(), [&](std::size_t begin, std::size_t end, Cell& cell) {
          require_after(cell.writer);
          if (writes) {
            for (const auto& [lane, reader] : cell.reader_on_lane) require_after(reader);
            cell.reader_on_lane.clear();
            cell.writer = current_;
          } else {
            cell.reader_on_lane[lane_of(current_)] = current_;
          }
          visit(begin, end, cell.content);
        });
  }

  void write(const Range& range, const std::optional<Content>& content) {
    if (range.space == Space::host) {
      require_in_bounds(range);
      if (!comes_down(plan_->shape.arrays[range.buffer].role)) fail("overwrites an input");
    }
    access(range, true, [&](std::size_t, std::size_t, std::optional<Content>& held) {
      if (range.space == Space::host && held && held->version > 0) fail("produces an output twice");
      held = content;
    });
  }

  void copy(const Transfer& transfer) {
    const auto& [from, to] = transfer;
    if (from.bytes != to.bytes) fail("copies between ranges of different lengths");
    const std::size_t distance = to.begin - from.begin;
    std::vector<std::pair<Range, Content>> moved;
    access(from, false, [&](std::size_t begin, std::size_t end, std::optional<Content> content) {
      if (!content) fail("copies bytes that nothing has produced");
      content->shift -= distance;
      moved.emplace_back(
          Range{transfer.to.space, transfer.to.buffer, begin + distance, end - begin}, *content);
    });
    for (const auto& [range, content] : moved) write(range, content);
  }

  void compute() {
    const std::size_t chunk = step().chunk;
    if (chunk >= computed_.size() || step().views.size() != plan_->shape.arrays.size() + 1) {
      fail("does not match the workload");
    }
    if (computed_[chunk]) fail("computes its chunk a second time");
    computed_[chunk] = true;
    write(step().views.back(), std::nullopt);
    for (std::size_t array = 0; array < plan_->shape.arrays.size(); ++array) compute_on(array);
  }

  void compute_on(std::size_t array) {
    const Array& declared = plan_->shape.arrays[array];
    const Piece piece = plan_->chunks[step().chunk];
    const Range view = step().views[array];
    const Range wanted = host_range(*plan_, step().chunk, array);
    if (view.bytes != wanted.bytes)
      fail(fmt::format("has the wrong length of '{}'", declared.name));
    if (view.space == Space::host && plan_->spec.memory != Memory::mapped) {
      fail("computes on host memory that is not mapped");
    }
    const bool carried = declared.role == Role::carried;
    Content content{array, wanted.begin - view.begin, carried ? piece.offset : 0};
    if (goes_up(declared.role)) {
      access(view, false, [&](std::size_t, std::size_t, const std::optional<Content>& held) {
        if (held != content) fail(fmt::format("does not find its part of '{}'", declared.name));
      });
    }
    content.version += carried ? piece.count : 1;
    if (carried || comes_down(declared.role)) write(view, content);
  }

  const Plan* plan_;
  std::size_t current_ = 0;
  std::vector<Clock> clocks_;
  std::vector<std::optional<Clock>> recorded_;
  std::vector<bool> computed_;
  std::map<std::pair<Space, std::size_t>, IntervalMap<Cell>> memory_;
};

}  // namespace

void check_plan(const Plan& plan) { Checker(plan).run(); }

}  // namespace streamlap
