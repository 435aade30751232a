#include "streamlap/untyped_pipeline.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <mutex>
#include <stdexcept>
#include <tuple>
#include <utility>

#include <fmt/format.h>

#include "streamlap/detail/plan/layout.hpp"
#include "streamlap/detail/plan/outline.hpp"
#include "streamlap/detail/tune/frame_lane.hpp"
#include "streamlap/detail/tune/tuner.hpp"
#include "streamlap/errors.hpp"

namespace streamlap {
namespace {

constexpr std::size_t most_frames_in_flight = 16;

bool has_items(const Array& array) { return is_partitioned(array.role); }

Shape declared_shape(std::size_t most_items, std::vector<Array> arrays,
                     const PipelineOptions& options) {
  Shape shape{.items = most_items,
              .arrays = std::move(arrays),
              .scratch_per_item = options.scratch_per_item,
              .scratch_per_chunk = options.scratch_per_chunk,
              .mappable = options.mappable,
              .replayable = options.replayable,
              .concurrent_launches = options.concurrent_launches};
  validate(shape);
  if (has_role(shape, Role::partial) || has_role(shape, Role::carried)) {
    throw std::invalid_argument("partial and carried arrays need a Workload and an Executor");
  }
  if (std::ranges::none_of(shape.arrays, has_items)) {
    throw std::invalid_argument("a pipeline needs an input or an output that gives it a length");
  }
  if (options.frames_in_flight == 0 || options.frames_in_flight > most_frames_in_flight) {
    throw std::invalid_argument(fmt::format("a pipeline has 1 to {} frames in flight, not {}",
                                            most_frames_in_flight, options.frames_in_flight));
  }
  return shape;
}

// A packed output may be given more room than it can use.
Shape shape_of(const Shape& longest, Job& job) {
  Shape shape = longest;
  shape.replayable &= !job.has_parameters;
  if (job.arrays.size() != shape.arrays.size()) require_match(shape, job.arrays);
  const auto first = std::ranges::find_if(shape.arrays, has_items);
  const std::size_t bytes = job.arrays[first - shape.arrays.begin()].bytes();
  shape.items = bytes / first->bytes;
  if (bytes % first->bytes != 0) {
    throw std::invalid_argument(
        fmt::format("array '{}' has {} bytes, which is no whole number of items of {}", first->name,
                    bytes, first->bytes));
  }
  if (shape.items > longest.items) {
    throw std::invalid_argument(
        fmt::format("array '{}' has {} items, and the pipeline was declared for at most {}",
                    first->name, shape.items, longest.items));
  }
  for (auto given = job.arrays.begin(); const Array& array : shape.arrays) {
    if (array.role == Role::packed)
      *given = given->first(std::min(given->bytes(), host_bytes(shape, array)));
    ++given;
  }
  require_match(shape, job.arrays);
  return shape;
}

// A halo and a packed array tie one window to the next. Shared arrays go up again with each, which
// must not show.
std::size_t window_items(const Shape& shape, std::size_t window_bytes) {
  constexpr std::size_t times_the_shared = 64;
  for (const Array& array : shape.arrays) {
    if (array.halo != 0 || array.role == Role::packed) return shape.items;
    if (!has_items(array)) window_bytes = std::max(window_bytes, times_the_shared * array.bytes);
  }
  const std::size_t traffic = bytes_up(shape) + bytes_down(shape);
  const std::size_t windows = ((traffic - 1) / std::max<std::size_t>(window_bytes, 1)) + 1;
  // Chunks then begin as aligned as they would in one plan.
  const std::size_t items = ((shape.items - 1) / windows) + 1;
  return std::min(shape.items, items > array_alignment ? aligned_size(items) : items);
}

// Its launch sees the chunks' places in the whole. The job has to outlive it.
Job part_of(const Job& job, const Shape& shape, Piece window) {
  Job part{.arrays = job.arrays, .after = job.after};
  for (auto given = part.arrays.begin(); const Array& array : shape.arrays) {
    if (has_items(array)) {
      *given =
          given->moved_to(given->at(window.offset * array.bytes)).first(window.count * array.bytes);
    }
    ++given;
  }
  part.launch = [&job, window, total = shape.items](Chunk chunk, cudaStream_t stream) {
    chunk.offset += window.offset;
    chunk.total = total;
    job.launch(chunk, stream);
  };
  return part;
}

Counts no_counts(const Shape& shape) {
  return Counts(std::ranges::count(shape.arrays, Role::packed, &Array::role));
}

std::exception_ptr unseen_error(const SharedFrame& frame) try {
  if (frame && !frame->error_seen) frame->result.get();
  return nullptr;
} catch (...) {
  return std::current_exception();
}

}  // namespace

class UntypedPipeline::Core {
 public:
  Core(Shape longest, PipelineOptions options, StateMaker make_state)
      : longest_(std::move(longest)), options_(std::move(options)) {
    if (!make_state) return;
    make_state_ = [this, make = std::move(make_state)](const StreamInfo& info) {
      const std::scoped_lock lock(launching_);
      return make(info);
    };
  }

  Core(const Core&) = delete;
  Core& operator=(const Core&) = delete;

  ~Core() {
    try {
      wait();
    } catch (const std::exception& error) {
      warn(fmt::format("a frame failed, and nobody waited for it: {}", error.what()));
    } catch (...) {
      warn("a frame failed, and nobody waited for it");
    }
  }

  Counts run(Job job) {
    const Shape shape = shape_of(longest_, job);
    if (shape.items == 0) return no_counts(shape);
    const DeviceScope scope(device());
    const Placement placement = placement_of(shape, job.arrays, longest_);
    retire_all();
    prepare(job, shape, placement);
    Tuned& tuned = tuned_for(job, shape, placement, 1);
    const std::size_t window = tuned.choice.divisible && !starts_pinned(placement.memory)
                                   ? window_items(shape, options_.window_bytes)
                                   : shape.items;
    if (window == shape.items)
      return lane(0).run(order_for(std::move(job), shape, placement, tuned));
    for (std::size_t offset = 0; offset < shape.items; offset += window) {
      Shape part = shape;
      part.items = std::min(window, shape.items - offset);
      lane(0).run(order_for(part_of(job, shape, {offset, part.items}), part, placement, tuned));
    }
    return {};
  }

  Frame submit(Job job) {
    const Shape shape = shape_of(longest_, job);
    if (shape.items == 0) return Frame(FrameState::finished(no_counts(shape)));
    const DeviceScope scope(device());
    const Placement placement = placement_of(shape, job.arrays, longest_);
    const std::size_t in_flight =
        std::min(options_.frames_in_flight, starts_pinned(placement.memory) ? SIZE_MAX : cores_);
    try {
      prepare(job, shape, placement);
      Tuned& tuned = tuned_for(job, shape, placement, in_flight);
      FrameLane::Order order = order_for(std::move(job), shape, placement, tuned);
      FrameLane& next = lane(submitted_++ % in_flight);
      keep_if_failed(next.retire());
      for (const FrameLane& other : lanes_) {
        if (SharedFrame earlier = other.conflict_with(order.job))
          order.earlier.push_back(std::move(earlier));
      }
      return Frame(next.submit(std::move(order)));
    } catch (...) {
      return Frame(keep_if_failed(FrameState::failed(std::current_exception())));
    }
  }

  void wait() {
    retire_all();
    for (const SharedFrame& frame : std::exchange(failed_, {})) {
      if (const std::exception_ptr error = unseen_error(frame)) std::rethrow_exception(error);
    }
  }

  [[nodiscard]] const Shape& longest() const { return longest_; }
  [[nodiscard]] const TuneReport& report() const { return report_; }

 private:
  struct Tuned {
    Choice choice;
    std::size_t threads = 1;
    std::size_t largest_chunk = 0;
    std::shared_ptr<const Plan> latest;
    std::shared_ptr<const Plan> previous;  // a run's last window has a length of its own
  };

  int device() { return device_ ? *device_ : device_.emplace(current_device()); }

  FrameLane& lane(std::size_t index) {
    while (lanes_.size() <= index) lanes_.emplace_back(make_state_);
    return lanes_[index];
  }

  // Its handle may be gone, and the error must not go with it.
  SharedFrame keep_if_failed(SharedFrame frame) {
    constexpr std::size_t most_kept = 64;
    std::erase_if(failed_, [](const SharedFrame& kept) { return kept->error_seen.load(); });
    if (failed_.size() < most_kept && unseen_error(frame)) failed_.push_back(frame);
    return frame;
  }

  void retire_all() {
    for (std::size_t turn = 0; turn < lanes_.size(); ++turn) {
      keep_if_failed(lanes_[(submitted_ + turn) % lanes_.size()].retire());
    }
  }

  void prepare(Job& job, const Shape& shape, const Placement& placement) {
    if (!job.after && std::ranges::count(placement.places, Place::device) != 0)
      job.after = cudaStreamLegacy;
    if (!shape.concurrent_launches) {
      job.launch = [this, launch = std::move(job.launch)](const Chunk& chunk, cudaStream_t stream) {
        const std::scoped_lock lock(launching_);
        launch(chunk, stream);
      };
    }
  }

  Tuned& tuned_for(const Job& job, const Shape& shape, const Placement& placement,
                   std::size_t in_flight) {
    const auto key = std::tuple(placement, shape.replayable, in_flight);
    auto known = tuned_.find(key);
    // One item cannot show whether the work divides.
    if (known == tuned_.end() || (known->second.choice.items == 1 && shape.items > 1)) {
      known = tuned_.insert_or_assign(key, tune(job, shape, placement, in_flight)).first;
    }
    return known->second;
  }

  static FrameLane::Order order_for(Job job, const Shape& shape, const Placement& placement,
                                    Tuned& tuned) {
    const auto suits = [&] { return tuned.latest && tuned.latest->shape.items == shape.items; };
    if (!suits()) std::swap(tuned.latest, tuned.previous);
    if (!suits()) {
      Plan plan =
          make_plan(shape, spec_for_length(tuned.choice, shape, tuned.threads), placement.places);
      if (plan.chunks.size() > 1 && !tuned.choice.divisible) {
        throw Unsupported(
            "the run does not fit the memory in one chunk, and several gave no right output");
      }
      tuned.latest = std::make_shared<const Plan>(std::move(plan));
    }
    return {std::move(job), tuned.latest, tuned.largest_chunk};
  }

  Tuned tune(const Job& job, Shape shape, const Placement& placement, std::size_t in_flight) {
    retire_all();
    synchronize_stream(job.after.value_or(cudaStreamLegacy));
    shape.items = items_to_tune_on(shape);
    HostArrays prefixes;
    for (const Array& array : shape.arrays)
      prefixes.push_back(job.arrays[prefixes.size()].first(host_bytes(shape, array)));
    // With several in flight, one core is the caller's.
    const std::size_t threads =
        in_flight == 1 ? cores_ : std::max<std::size_t>(1, (cores_ - 1) / in_flight);
    const TuneOptions options{
        .devices = {device()},
        .device_memory = std::max<std::size_t>(
            1, device_memory_or_most(options_.device_memory) / options_.frames_in_flight),
        .pinned_memory = options_.pinned_memory / options_.frames_in_flight,
        .time_budget = options_.time_budget,
        .tolerance = options_.tolerance,
        // Frames in flight may share an input, which only one can register.
        .may_register = options_.may_register && in_flight == 1,
        .saved_choices = options_.saved_choices,
        .report = &report_,
        .compares_outputs = options_.compares_outputs};
    Tuned tuned{choose_plan(FunctionWorkload(shape, job.launch, make_state_), prefixes,
                            {placement, threads, in_flight, longest_.items}, options),
                threads};
    if (make_state_ && tuned.choice.divisible) {
      shape.items = longest_.items;
      const Plan longest =
          outline_plan(shape, spec_for_length(tuned.choice, shape, threads), placement.places);
      tuned.largest_chunk = std::ranges::max(longest.chunks, {}, &Piece::count).count;
    }
    return tuned;
  }

  Shape longest_;
  PipelineOptions options_;
  StateMaker make_state_;
  std::size_t cores_ = usable_cores();
  std::optional<int> device_;
  std::mutex launching_;
  std::map<std::tuple<Placement, bool, std::size_t>, Tuned> tuned_;
  TuneReport report_;
  std::vector<SharedFrame> failed_;
  std::size_t submitted_ = 0;
  std::deque<FrameLane> lanes_;
};

UntypedPipeline::UntypedPipeline(std::size_t most_items, std::vector<Array> arrays,
                                 PipelineOptions options, StateMaker make_state) {
  Shape longest = declared_shape(most_items, std::move(arrays), options);
  core_ = std::make_unique<Core>(std::move(longest), std::move(options), std::move(make_state));
}

UntypedPipeline::~UntypedPipeline() = default;
UntypedPipeline::UntypedPipeline(UntypedPipeline&&) noexcept = default;
UntypedPipeline& UntypedPipeline::operator=(UntypedPipeline&&) noexcept = default;

Counts UntypedPipeline::run(Job job) { return core_->run(std::move(job)); }
Frame UntypedPipeline::submit(Job job) { return core_->submit(std::move(job)); }
void UntypedPipeline::wait() { core_->wait(); }
const Shape& UntypedPipeline::longest_shape() const { return core_->longest(); }
const TuneReport& UntypedPipeline::report() const { return core_->report(); }

}  // namespace streamlap
