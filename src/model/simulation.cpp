#include "streamlap/detail/model/simulation.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>

namespace streamlap {
namespace {

constexpr double never = std::numeric_limits<double>::infinity();

// CUDA has eight connections unless told otherwise. On an H100, the copies of one direction act as
// if they had four.
constexpr std::size_t kernel_queues = 8;
constexpr std::size_t copy_queues = 4;

std::size_t queue_of(const Operation& operation) {
  const auto engine = static_cast<std::size_t>(operation.engine);
  return (engine * copy_queues) +
         (operation.stream % (operation.engine == Engine::kernel ? kernel_queues : copy_queues));
}

struct Running {
  std::size_t operation;
  double moving_from;
  double bytes_left;
};

class Simulation {
 public:
  Simulation(const std::vector<Operation>& operations, const MachineProfile& profile)
      : operations_(&operations), profile_(&profile), ends_(operations.size(), never) {
    for (std::size_t index = operations.size(); index-- > 0;)
      queues_.at(queue_of(operations[index])).push_back(index);
  }

  double run() {
    while (true) {
      const double next = start_what_is_ready();
      if (next == never) return now_;
      advance_to(next);
    }
  }

 private:
  [[nodiscard]] const Operation& operation(std::size_t index) const {
    return (*operations_)[index];
  }

  [[nodiscard]] std::size_t engine_for(Engine engine) const {
    const bool shares_with_uploads = engine == Engine::d2h && profile_->copy_engines < 2;
    return static_cast<std::size_t>(shares_with_uploads ? Engine::h2d : engine);
  }

  [[nodiscard]] double ready_at(std::size_t index) const {
    double ready = operation(index).issued;
    for (const auto [earlier, delay] : operation(index).after) {
      ready = std::max(ready, ends_[earlier] + delay);
    }
    return ready;
  }

  [[nodiscard]] bool moving(const std::optional<Running>& engine) const {
    return engine && engine->moving_from <= now_;
  }

  [[nodiscard]] double gbps_alone(const Operation& moved) const {
    if (moved.engine == Engine::h2d)
      return moved.by_kernel ? profile_->mapped_h2d_gbps : profile_->h2d_gbps;
    return moved.by_kernel ? profile_->mapped_d2h_gbps : profile_->d2h_gbps;
  }

  [[nodiscard]] double gbps_beside(const Operation& moved, const Operation& other) const {
    const bool is_up = moved.engine == Engine::h2d;
    const Operation& up = is_up ? moved : other;
    const Operation& down = is_up ? other : moved;
    const double engines = is_up ? profile_->duplex_h2d_gbps : profile_->duplex_d2h_gbps;
    if (!down.by_kernel) return engines;
    const double mixed = is_up ? profile_->mixed_h2d_gbps : profile_->mixed_d2h_gbps;
    const double movers = is_up ? profile_->movers_h2d_gbps : profile_->movers_d2h_gbps;
    const double measured = up.by_kernel ? movers : mixed;
    const double stand_in = up.by_kernel ? profile_->mapped_duplex_gbps : engines;
    const double unpaced = measured != 0 ? measured : stand_in;
    if (!is_up || down.pace_gbps == 0) return unpaced;
    // Without bursts, the upload gets all that the download leaves of the link's total.
    double total = up.by_kernel ? 0 : profile_->mixed_total_gbps;
    if (total == 0) total = profile_->paced_total_gbps;
    if (total == 0) total = 2 * profile_->mapped_duplex_gbps;
    double left = total - down.pace_gbps;
    // Past the pace at which that total was measured, the download comes ever closer to bursts.
    const double even = even_pace_share * profile_->d2h_gbps;
    const double bursts = up.by_kernel ? profile_->movers_d2h_gbps : profile_->mixed_d2h_gbps;
    if (down.pace_gbps > even && bursts > even)
      left = std::lerp(total - even, unpaced, (down.pace_gbps - even) / (bursts - even));
    return std::max(unpaced, std::min(left, gbps_alone(up)));
  }

  [[nodiscard]] double bytes_per_us(const Running& running) const {
    const Operation& moved = operation(running.operation);
    const std::optional<Running>& opposite = engines_.at(moved.engine == Engine::h2d ? 1 : 0);
    const bool duplex =
        moved.engine != Engine::kernel && moving(engines_[0]) && moving(engines_[1]);
    const double gbps =
        duplex && opposite ? gbps_beside(moved, operation(opposite->operation)) : gbps_alone(moved);
    return bytes_per_us_in_gbps * (moved.pace_gbps == 0 ? gbps : std::min(gbps, moved.pace_gbps));
  }

  [[nodiscard]] double next_change(const Running& running) const {
    if (running.moving_from > now_) return running.moving_from;
    return now_ + (running.bytes_left / bytes_per_us(running));
  }

  [[nodiscard]] bool continues_a_run(std::size_t index) const {
    const Operation& next = operation(index);
    const std::optional<std::size_t> last = latest_.at(engine_for(next.engine));
    return next.engine != Engine::kernel && last && ends_[*last] == now_ &&
           queue_of(operation(*last)) == queue_of(next);
  }

  void start(std::size_t index) {
    const Operation& next = operation(index);
    const std::size_t engine = engine_for(next.engine);
    const std::optional<std::size_t> last = std::exchange(latest_.at(engine), index);
    const bool switches =
        next.engine != Engine::kernel && last && operation(*last).stream != next.stream;
    // Its first request queues behind the other direction's traffic.
    const bool meets_traffic = next.engine != Engine::kernel && moving(engines_.at(1 - engine));
    const double delay =
        (switches ? profile_->switch_us : 0) + (meets_traffic ? profile_->duplex_copy_us : 0);
    engines_.at(engine) = Running{index, now_ + next.duration + delay, next.bytes};
    queues_.at(queue_of(next)).pop_back();
  }

  // Returns the time at which something next starts or ends.
  double start_what_is_ready() {
    const auto rank = [&](std::size_t index) { return std::pair(!continues_a_run(index), index); };
    double next = never;
    std::array<std::optional<std::size_t>, 3> chosen;
    for (const std::vector<std::size_t>& queue : queues_) {
      if (queue.empty()) continue;
      const std::size_t engine = engine_for(operation(queue.back()).engine);
      if (engines_.at(engine)) continue;
      std::optional<std::size_t>& first = chosen.at(engine);
      if (const double ready = ready_at(queue.back()); ready > now_) {
        next = std::min(next, ready);
      } else if (!first || rank(queue.back()) < rank(*first)) {
        first = queue.back();
      }
    }
    for (const std::optional<std::size_t> index : chosen) {
      if (index) start(*index);
    }
    for (const auto& engine : engines_) {
      if (engine) next = std::min(next, next_change(*engine));
    }
    return next;
  }

  void advance_to(double time) {
    auto next = engines_;
    for (auto& engine : next) {
      if (!engine || !moving(engine)) continue;
      if (next_change(*engine) <= time) {
        ends_[engine->operation] = time;
        engine.reset();
      } else {
        engine->bytes_left -= (time - now_) * bytes_per_us(*engine);
      }
    }
    engines_ = next;
    now_ = time;
  }

  const std::vector<Operation>* operations_;
  const MachineProfile* profile_;
  std::vector<double> ends_;
  // In reverse, so that each one's next operation is at its back.
  std::array<std::vector<std::size_t>, (2 * copy_queues) + kernel_queues> queues_;
  std::array<std::optional<std::size_t>, 3> latest_;  // what each engine last started
  std::array<std::optional<Running>, 3> engines_;
  double now_ = 0;
};

}  // namespace

double simulate(const std::vector<Operation>& operations, const MachineProfile& profile) {
  return Simulation(operations, profile).run();
}

}  // namespace streamlap
