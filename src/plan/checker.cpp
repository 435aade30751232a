#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>

#include <fmt/format.h>

#include "streamlap/detail/plan/interval_map.hpp"
#include "streamlap/detail/plan/step_rules.hpp"
#include "streamlap/detail/plan/vector_clock.hpp"
#include "streamlap/plan.hpp"

namespace streamlap {
namespace {

// Which array's bytes a run of memory holds.
struct Content {
  std::size_t array = 0;
  std::size_t shift = 0;  // offset in the caller's array less position here, modulo 2^64
  // 0 as given and 1 once computed. If carried, the items advanced; if packed, one more than the
  // chunk.
  std::size_t version = 0;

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
        clocks_(plan.lanes(), VectorClock(plan.lanes())),
        recorded_(plan.events),
        computed_(plan.chunks.size()) {}

  void run() {
    for_each_host_cell(goes_up, [&](std::size_t array, std::size_t, Cell& cell) {
      cell.content = Content{array, 0, is_carried(role_of(array)) ? plan_->covered().offset : 0};
    });
    for (current_ = 0; current_ < plan_->steps.size(); ++current_) take_step();
    for_each_host_cell(comes_down, [&](std::size_t array, std::size_t begin, const Cell& cell) {
      const Piece covered = plan_->covered();
      const std::size_t last = is_carried(role_of(array)) ? covered.offset + covered.count : 1;
      if (cell.content == Content{array, 0, last}) return;
      throw PlanError(fmt::format("array '{}' does not end with its result from byte {}",
                                  plan_->shape.arrays[array].name, begin));
    });
    if (std::ranges::find(computed_, false) != computed_.end()) {
      throw PlanError("a chunk is never computed");
    }
    if (has_role(plan_->shape, Role::packed) && collected_ != plan_->chunks.size()) {
      throw PlanError("a chunk's packed results are never collected");
    }
    if (registration_) throw PlanError("the caller's memory stays registered");
  }

 private:
  [[nodiscard]] const Step& step() const { return plan_->steps[current_]; }
  [[nodiscard]] std::size_t lane_of(std::size_t index) const {
    return plan_->number_of(plan_->steps[index].lane);
  }

  [[noreturn]] void fail(std::string_view fault) const {
    throw PlanError(fmt::format(
        "step {} ({} on {}) {}", current_, describe(step()),
        step().lane.on_host ? "the host" : fmt::format("stream {}", step().lane.index), fault));
  }

  [[nodiscard]] Role role_of(std::size_t array) const { return plan_->shape.arrays[array].role; }

  // Over the bytes that the chunks use.
  void for_each_host_cell(bool (*wanted)(Role), auto&& visit) {
    for (std::size_t array = 0; array < plan_->shape.arrays.size(); ++array) {
      if (!wanted(role_of(array))) continue;
      memory_[{Space::host, array}].for_each(
          host_range(*plan_, 0, array).begin,
          host_range(*plan_, plan_->chunks.size() - 1, array).end(),
          [&](std::size_t begin, std::size_t, Cell& cell) { visit(array, begin, cell); });
    }
  }

  void take_step() {
    if (const std::string fault = step_fault(*plan_, step()); !fault.empty()) fail(fault);
    VectorClock& clock = clocks_[lane_of(current_)];
    advance(clock, clocks_[plan_->number_of(Lane::host())]);
    clock[lane_of(current_)] = static_cast<std::uint32_t>(current_ + 1);

    switch (step().kind) {
      case StepKind::record:
        if (recorded_[step().event]) fail("records an event a second time");
        recorded_[step().event] = clock;
        return;
      case StepKind::wait: return advance(clock, awaited());
      case StepKind::compute: return compute();
      case StepKind::collect: return collect();
      case StepKind::register_memory:
      case StepKind::unregister_memory: return change_registration();
      case StepKind::upload:
      case StepKind::download:
        for (const Transfer& transfer : step().transfers) copy(transfer);
    }
  }

  [[nodiscard]] const VectorClock& awaited() const {
    const std::optional<VectorClock>& record = recorded_[step().event];
    if (!record) fail("waits for an event that has not been recorded");
    return *record;
  }

  void change_registration() {
    if (step().kind == StepKind::register_memory) {
      if (std::exchange(registration_, current_)) fail("registers a second time");
    } else {
      require_after(registration_);
      const std::optional<std::size_t> undone = std::exchange(registration_, {});
      if (!undone || plan_->steps[*undone].views != step().views) {
        fail("does not undo a registration");
      }
    }
    for (const Range& range : step().views) access(range, true, [](auto...) {});
  }

  // Each chunk's results go where the last one's ended.
  void collect() {
    if (step().chunk != collected_++) fail("collects a chunk out of its turn");
    require_after(std::exchange(latest_collection_, current_));
    auto view = step().views.begin();
    for (std::size_t array = 0; array < plan_->shape.arrays.size(); ++array) {
      if (plan_->shape.arrays[array].role != Role::packed) continue;
      const Range wanted = host_range(*plan_, step().chunk, array);
      if (view == step().views.end() || view->bytes != packed_header_bytes + wanted.bytes) {
        fail("does not match the workload");
      }
      require_content(*view, {array, wanted.begin - view->begin, 1 + step().chunk});
      ++view;
    }
    if (view != step().views.end() || step().views.empty()) fail("does not match the workload");
  }

  void require_content(const Range& view, const Content& content) {
    access(view, false, [&](std::size_t, std::size_t, const std::optional<Content>& held) {
      if (held == content) return;
      fail(fmt::format("does not find its part of '{}'", plan_->shape.arrays[content.array].name));
    });
  }

  void require_after(std::optional<std::size_t> earlier) const {
    if (!earlier || clocks_[lane_of(current_)][lane_of(*earlier)] > *earlier) return;
    fail(fmt::format("races with step {} ({})", *earlier, describe(plan_->steps[*earlier])));
  }

  void access(const Range& range, bool writes, auto&& visit) {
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
    if (range.space == Space::host && !comes_down(plan_->shape.arrays[range.buffer].role)) {
      fail("overwrites an input");
    }
    access(range, true, [&](std::size_t, std::size_t, std::optional<Content>& held) {
      if (range.space == Space::host && held && held->version > 0 &&
          (held == content || !is_carried(role_of(range.buffer))))
        fail("produces an output twice");
      held = content;
    });
  }

  void copy(const Transfer& transfer) {
    const auto& [from, to] = transfer;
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
    const bool carried = is_carried(declared.role);
    Content content{array, wanted.begin - view.begin, carried ? piece.offset : 0};
    if (goes_up(declared.role)) require_content(view, content);
    content.version += carried ? piece.count : 1;
    if (declared.role == Role::packed) content.version += step().chunk;
    if (carried || is_written(declared.role)) write(view, content);
  }

  const Plan* plan_;
  std::size_t current_ = 0;
  std::vector<VectorClock> clocks_;
  std::vector<std::optional<VectorClock>> recorded_;
  std::vector<bool> computed_;
  std::size_t collected_ = 0;
  std::optional<std::size_t> latest_collection_;
  std::optional<std::size_t> registration_;
  std::map<std::pair<Space, std::size_t>, IntervalMap<Cell>> memory_;
};

}  // namespace

void check_plan(const Plan& plan) {
  if (const std::string fault = outline_fault(plan); !fault.empty()) throw PlanError(fault);
  Checker(plan).run();
}

}  // namespace streamlap
