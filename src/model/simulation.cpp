#include "streamlap/detail/model/simulation.hpp"

#include <algorithm>
#include <array>
#include <deque>
#include <limits>
#include <map>
#include <optional>
#include <utility>

namespace streamlap {
namespace {

constexpr double never = std::numeric_limits<double>::infinity();

struct Running {
  std::size_t operation;
  double moving_from;
  double bytes_left;
};

class Simulation {
 public:
  Simulation(const std::vector<Operation>& operations, const MachineProfile& profile)
      : operations_(&operations), profile_(&profile), ends_(operations.size(), never) {
    for (std::size_t index = 0; index < operations.size(); ++index) {
      queues_[operations[index].stream].push_back(index);
    }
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

  std::optional<Running>& engine_for(Engine engine) {
    const bool shares_with_uploads = engine == Engine::d2h && profile_->copy_engines < 2;
    return engines_.at(static_cast<std::size_t>(shares_with_uploads ? Engine::h2d : engine));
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
    if (moved.by_kernel && other.by_kernel) return profile_->mapped_duplex_gbps;
    return moved.engine == Engine::h2d ? profile_->duplex_h2d_gbps : profile_->duplex_d2h_gbps;
  }

  [[nodiscard]] double bytes_per_us(const Running& running) const {
    const Operation& moved = operation(running.operation);
    double gbps = gbps_alone(moved);
    const std::optional<Running>& opposite = engines_.at(moved.engine == Engine::h2d ? 1 : 0);
    if (moved.engine != Engine::kernel && moving(engines_[0]) && moving(engines_[1]) && opposite) {
      // A paced direction hinders the other in proportion.
      const Operation& other = operation(opposite->operation);
      const double load =
          other.pace_gbps == 0 ? 1 : std::min(1.0, other.pace_gbps / gbps_beside(other, moved));
      gbps += load * (gbps_beside(moved, other) - gbps);
    }
    return bytes_per_us_in_gbps * (moved.pace_gbps == 0 ? gbps : std::min(gbps, moved.pace_gbps));
  }

  [[nodiscard]] double next_change(const Running& running) const {
    if (running.moving_from > now_) return running.moving_from;
    return now_ + (running.bytes_left / bytes_per_us(running));
  }

  [[nodiscard]] bool continues_a_run(std::size_t index) const {
    const Operation& next = operation(index);
    return next.engine != Engine::kernel &&
           std::ranges::any_of(next.after, [&](const Dependency& earlier) {
             const Operation& last = operation(earlier.operation);
             return last.stream == next.stream && last.engine == next.engine &&
                    ends_[earlier.operation] == now_;
           });
  }

  // Returns the time at which something next starts or ends.
  double start_what_is_ready() {
    std::vector<std::size_t> heads;
    heads.reserve(queues_.size());
    for (const auto& [stream, queue] : queues_) {
      if (!queue.empty()) heads.push_back(queue.front());
    }
    std::ranges::sort(heads, {},
                      [&](std::size_t index) { return std::pair(!continues_a_run(index), index); });
    double next = never;
    for (const std::size_t index : heads) {
      const double ready = ready_at(index);
      std::optional<Running>& engine = engine_for(operation(index).engine);
      if (ready > now_) {
        next = std::min(next, ready);
      } else if (!engine) {
        engine = Running{index, now_ + operation(index).duration, operation(index).bytes};
        queues_[operation(index).stream].pop_front();
      }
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
  std::map<std::size_t, std::deque<std::size_t>> queues_;
  std::array<std::optional<Running>, 3> engines_;
  double now_ = 0;
};

}  // namespace

double simulate(const std::vector<Operation>& operations, const MachineProfile& profile) {
  return Simulation(operations, profile).run();
}

}  // namespace streamlap
