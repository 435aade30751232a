#include "streamlap/detail/tune/link_rates.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>
#include <vector>

#include "streamlap/cuda.hpp"
#include "streamlap/detail/cuda/kernels.hpp"
#include "streamlap/detail/model/fit.hpp"
#include "streamlap/detail/support/sampling.hpp"

namespace streamlap {
namespace {

constexpr Microseconds time_a_stretch = std::chrono::milliseconds(150);
constexpr std::size_t most_rounds_a_stretch = 8;
// Long enough to enqueue both directions behind it.
constexpr Microseconds time_to_enqueue{60};
// Fast enough to fill the link beside an upload, and too slow to starve it.
constexpr double paced_share = 0.6;

using Issue = std::function<void(cudaStream_t)>;

// Either may be empty.
struct Traffic {
  Issue up;
  Issue down;
  std::vector<Microseconds> up_times;
  std::vector<Microseconds> down_times;
};

// A pipeline's time is a mean, so a link's slow moments count. Only the rarest are left out.
Microseconds trimmed_mean(std::vector<Microseconds> times) {
  std::ranges::sort(times);
  times.resize(times.size() - ((times.size() + 13) / 16));
  return std::accumulate(times.begin(), times.end(), Microseconds()) / times.size();
}

class LinkTimer {
 public:
  // Both directions start at one moment, and each is timed from it.
  void sample(Traffic& traffic) const {
    spin(time_to_enqueue, up_.get());
    start_.record(up_.get());
    start_.hold_back(down_.get());
    if (traffic.up) traffic.up(up_.get());
    if (traffic.down) traffic.down(down_.get());
    up_end_.record(up_.get());
    down_end_.record(down_.get());
    traffic.up_times.push_back(elapsed(start_, up_end_));
    traffic.down_times.push_back(elapsed(start_, down_end_));
  }

 private:
  Stream up_{"calibration up"};
  Stream down_{"calibration down"};
  TimedEvent start_;
  TimedEvent up_end_;
  TimedEvent down_end_;
};

}  // namespace

void measure_link_rates(MachineProfile& profile, std::span<std::byte> pinned,
                        std::span<std::byte> device, int pauses,
                        const std::function<void()>& meanwhile) {
  const std::size_t bytes = pinned.size() / 2;
  const Move up{device.data(), pinned.data(), bytes};
  const Move down{&pinned[bytes], &device[bytes], bytes};
  const auto engine = [](Move move) -> Issue {
    return [move](cudaStream_t stream) {
      copy_async(move.to, move.from, move.bytes, cudaMemcpyDefault, stream);
    };
  };
  const auto kernel = [](Move move) -> Issue {
    return [move](cudaStream_t stream) { kernel_copy(move.to, move.from, move.bytes, stream); };
  };
  const auto mover = [](Move move, bool upload, double gbps = 0) -> Issue {
    return [=](cudaStream_t stream) {
      move_by_kernel({.parts = {move}, .count = 1, .gbps = gbps, .upload = upload}, stream);
    };
  };
  const auto rates = [bytes](const Traffic& traffic) {
    const auto gbps = [bytes](const std::vector<Microseconds>& times) {
      return static_cast<double>(bytes) / trimmed_mean(times).count() / bytes_per_us_in_gbps;
    };
    return Rates{gbps(traffic.up_times), gbps(traffic.down_times)};
  };

  const LinkTimer timer;
  Traffic first_look{{}, engine(down)};
  for (int sample = 0; sample < 3; ++sample) timer.sample(first_look);
  const double pace = paced_share * rates(first_look).d2h;
  std::array all{Traffic{engine(up)},
                 Traffic{{}, engine(down)},
                 Traffic{engine(up), engine(down)},
                 Traffic{kernel(up)},
                 Traffic{{}, kernel(down)},
                 Traffic{kernel({down.to, up.from, bytes})},
                 Traffic{engine(up), mover(down, false)},
                 Traffic{mover(up, true), mover(down, false)},
                 Traffic{mover(up, true), mover(down, false, pace)},
                 Traffic{engine(up), mover(down, false, pace)}};

  // In turn, so that every rate is of the same stretch of time, and no buffer stays in a cache.
  for (Traffic warm_up : all) timer.sample(warm_up);
  const auto round = [&] {
    for (Traffic& traffic : all) timer.sample(traffic);
    return 0;
  };
  for (int stretch = 0; stretch <= pauses; ++stretch) {
    if (stretch > 0) meanwhile();
    sample_briefly(round, time_a_stretch, most_rounds_a_stretch);
  }

  const auto& [engine_up, engine_down, engines, kernel_up, kernel_down, through, mixed, movers,
               paced, mixed_paced] = all;
  profile.h2d_gbps = rates(engine_up).h2d;
  profile.d2h_gbps = rates(engine_down).d2h;
  profile.mapped_h2d_gbps = rates(kernel_up).h2d;
  profile.mapped_d2h_gbps = rates(kernel_down).d2h;
  profile.mapped_duplex_gbps = rates(through).h2d;
  profile.paced_total_gbps = rates(paced).h2d + rates(paced).d2h;
  profile.mixed_total_gbps = rates(mixed_paced).h2d + rates(mixed_paced).d2h;
  const auto set = [&](double& h2d, double& d2h, const Traffic& both, Rates alone) {
    const Rates together = rates_while_both_run(rates(both), alone);
    h2d = together.h2d;
    d2h = together.d2h;
  };
  set(profile.duplex_h2d_gbps, profile.duplex_d2h_gbps, engines,
      {profile.h2d_gbps, profile.d2h_gbps});
  set(profile.mixed_h2d_gbps, profile.mixed_d2h_gbps, mixed,
      {profile.h2d_gbps, profile.mapped_d2h_gbps});
  set(profile.movers_h2d_gbps, profile.movers_d2h_gbps, movers,
      {profile.mapped_h2d_gbps, profile.mapped_d2h_gbps});
}

}  // namespace streamlap
