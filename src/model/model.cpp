#include "streamlap/detail/model/model.hpp"

#include <algorithm>
#include <utility>

#include "streamlap/detail/model/simulation.hpp"

namespace streamlap {
namespace {

// The driver has a slower path for small uploads, which 20 KiB take and 32 KiB do not.
constexpr std::size_t small_upload_bytes = 24 * kibi;
// What each further copy of a batch costs the host on an H100, as a share of a call.
constexpr double batched_call_share = 0.5;

// Turns steps into operations, following the host's clock as it issues them.
class Issuer {
 public:
  Issuer(const Plan& plan, const MachineProfile& profile, Microseconds kernel)
      : plan_(&plan),
        profile_(&profile),
        kernel_work_(std::max(0.0, kernel.count() - profile.launch_us)),
        streams_(plan.streams),
        recorded_(plan.events) {
    if (plan.spec.replay) host_ = profile.launch_call_us;
    for (const Step& step : plan.steps) issue(step);
  }

  [[nodiscard]] const std::vector<Operation>& operations() const { return operations_; }

 private:
  struct StreamState {
    std::optional<std::size_t> last;
    std::vector<std::size_t> waits;
  };

  void call(double cost) { host_ += plan_->spec.replay ? 0 : cost; }

  void enqueue(double cost) {
    call(cost + (profile_->many_streams_us * static_cast<double>(plan_->streams) / most_streams));
  }

  void issue(const Step& step) {
    if (step.lane.on_host) return;
    StreamState& stream = streams_[step.lane.index];
    if (step.kind == StepKind::record) {
      call(profile_->event_call_us);
      recorded_[step.event] = stream.last;
    } else if (step.kind == StepKind::wait) {
      call(profile_->event_call_us);
      if (const auto awaited = recorded_[step.event]) stream.waits.push_back(*awaited);
    } else if (step.kind == StepKind::compute) {
      enqueue(profile_->launch_call_us);
      add(step, Engine::kernel, profile_->launch_us + compute_us(step), 0);
      if (plan_->shape.waits_on_host) host_ += compute_us(step);
    } else {
      issue_copies(step);
    }
  }

  void issue_copies(const Step& step) {
    const Engine engine = step.kind == StepKind::upload ? Engine::h2d : Engine::d2h;
    const bool is_batch = step.mover == Mover::batch && step.transfers.size() > 1;
    std::size_t bytes = 0;
    for (const Transfer& transfer : step.transfers) {
      bytes += transfer.from.bytes;
      if (step.mover == Mover::kernel) continue;
      if (is_batch && &transfer != &step.transfers.front()) {
        call(batched_call_share * profile_->copy_call_us);
      } else {
        enqueue(profile_->copy_call_us);
      }
      if (engine == Engine::h2d && transfer.from.bytes <= small_upload_bytes)
        call(is_batch ? profile_->small_batch_us : small_upload_us());
      // A batch saves the engine's pause between copies.
      if (is_batch && &transfer != &step.transfers.back()) continue;
      add(step, engine, profile_->copy_us, std::exchange(bytes, 0));
    }
    if (step.mover != Mover::kernel) return;
    enqueue(profile_->launch_call_us);
    // It takes its arrays one after another, and waits for the link at the start of each.
    const double waits = profile_->move_us * static_cast<double>(step.transfers.size());
    add(step, engine, profile_->launch_us + profile_->copy_us + waits, bytes);
  }

  [[nodiscard]] double small_upload_us() const {
    const bool follows_another = !operations_.empty() && operations_.back().engine == Engine::h2d;
    return follows_another ? 0 : profile_->small_upload_us;
  }

  // On mapped memory the kernel is also the copy.
  [[nodiscard]] double compute_us(const Step& step) const {
    std::size_t up = 0;
    std::size_t down = 0;
    for (std::size_t array = 0; array < plan_->shape.arrays.size(); ++array) {
      if (step.views[array].space != Space::host || plan_->place_of(array) == Place::device)
        continue;
      if (goes_up(plan_->shape.arrays[array].role)) up += step.views[array].bytes;
      if (comes_down(plan_->shape.arrays[array].role)) down += step.views[array].bytes;
    }
    const double share = static_cast<double>(plan_->chunks[step.chunk].count) /
                         static_cast<double>(plan_->shape.items);
    return std::max({share * kernel_work_, transfer_us(up, profile_->mapped_h2d_gbps),
                     transfer_us(down, profile_->mapped_d2h_gbps),
                     transfer_us(up + down, 2 * profile_->mapped_duplex_gbps)});
  }

  void add(const Step& step, Engine engine, double duration, std::size_t bytes) {
    StreamState& stream = streams_[step.lane.index];
    std::vector<Dependency> after;
    const bool is_kernel = engine == Engine::kernel || step.mover == Mover::kernel;
    for (const std::size_t awaited : std::exchange(stream.waits, {})) {
      // From one kernel to another, an event costs no more than a launch does.
      const bool both_kernels = is_kernel && operations_[awaited].is_kernel();
      after.push_back({awaited, both_kernels ? 0 : profile_->event_us});
    }
    if (stream.last) {
      const bool same_engine = operations_[*stream.last].engine == engine;
      after.push_back({*stream.last, same_engine ? 0 : profile_->handoff_us});
    }
    stream.last = operations_.size();
    operations_.push_back({engine, step.lane.index, host_, duration, static_cast<double>(bytes),
                           std::move(after), step.mover == Mover::kernel, step.gbps});
  }

  const Plan* plan_;
  const MachineProfile* profile_;
  double kernel_work_;
  double host_ = 0;
  std::vector<StreamState> streams_;
  std::vector<std::optional<std::size_t>> recorded_;
  std::vector<Operation> operations_;
};

}  // namespace

std::optional<Microseconds> predict(const Plan& plan, const MachineProfile& profile,
                                    Microseconds kernel) {
  if (!starts_pinned(plan.spec.memory) || plan.spec.devices > 1) return std::nullopt;
  return Microseconds(simulate(Issuer(plan, profile, kernel).operations(), profile) +
                      profile.round_trip_us);
}

Microseconds closed_form(const Plan& plan, const MachineProfile& profile, Microseconds kernel) {
  const double up = transfer_us(bytes_up(plan.shape), profile.h2d_gbps);
  const double down = transfer_us(bytes_down(plan.shape), profile.d2h_gbps);
  const double longest = std::max({up, kernel.count(), down});
  const double others = up + kernel.count() + down - longest;
  return Microseconds(longest + (others / static_cast<double>(plan.chunks.size())));
}

}  // namespace streamlap
