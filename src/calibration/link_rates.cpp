#include "streamlap/detail/calibration/link_rates.hpp"

#include <algorithm>
#include <bit>
#include <functional>
#include <numeric>
#include <vector>

#include <fmt/format.h>

#include "streamlap/cuda.hpp"
#include "streamlap/detail/cuda/device.hpp"
#include "streamlap/detail/cuda/kernels.hpp"
#include "streamlap/detail/model/simulation.hpp"
#include "streamlap/errors.hpp"
#include "streamlap/units.hpp"

namespace streamlap {
namespace {

constexpr std::size_t most_memory = 128 * mebi;
// The sample pipelines need this much beside the buffers, which also hold their arrays.
constexpr std::size_t least_memory = 8 * mebi;
// Long enough to enqueue both directions behind it.
constexpr Microseconds time_to_enqueue{60};

using Issue = std::function<void(cudaStream_t)>;

class LinkTimer {
 public:
  explicit LinkTimer(std::size_t bytes) : bytes_(static_cast<double>(bytes)) {}

  // Both directions start at one moment, and each is timed from it. Either may be empty.
  [[nodiscard]] Rates sample(const Issue& up, const Issue& down) const {
    spin(time_to_enqueue, up_.get());
    start_.record(up_.get());
    stream_wait(down_.get(), start_);
    if (up) up(up_.get());
    if (down) down(down_.get());
    up_end_.record(up_.get());
    down_end_.record(down_.get());
    return {gbps_until(up_end_), gbps_until(down_end_)};
  }

 private:
  [[nodiscard]] double gbps_until(const TimedEvent& end) const {
    return bytes_ / elapsed(start_, end).count() / bytes_per_us_in_gbps;
  }

  double bytes_;
  Stream up_{"calibration up"};
  Stream down_{"calibration down"};
  TimedEvent start_;
  TimedEvent up_end_;
  TimedEvent down_end_;
};

// A pipeline's time is a mean, so a link's slow moments count. Only the rarest are left out.
double mean_rate(std::span<const LinkRound> rounds, std::size_t traffic, double Rates::* way) {
  std::vector<double> times;
  for (const LinkRound& round : rounds) times.push_back(1 / (round.at(traffic).*way));
  std::ranges::sort(times);
  times.resize(times.size() - ((times.size() + 13) / 16));
  return static_cast<double>(times.size()) / std::reduce(times.begin(), times.end());
}

}  // namespace

std::size_t link_buffer_bytes(std::size_t device_memory) {
  const std::size_t allowed =
      std::min(device_memory_or_most(device_memory), device_memory_or_most(0));
  if (allowed < 2 * least_memory) {
    throw Unsupported(fmt::format("calibration needs {} of device memory, and may have {}",
                                  format_bytes(2 * least_memory), format_bytes(allowed)));
  }
  return std::min(most_memory, std::bit_floor(allowed - least_memory));
}

LinkRound sample_link(std::span<std::byte> pinned, std::span<std::byte> device, double d2h_gbps) {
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
  const Issue paced_down = mover(down, false, even_pace_share * d2h_gbps);
  const LinkTimer timer(bytes);
  // The first copy through fresh or long idle buffers can take twice as long.
  static_cast<void>(timer.sample(engine(up), engine(down)));
  return {timer.sample(engine(up), {}),
          timer.sample({}, engine(down)),
          timer.sample(engine(up), engine(down)),
          timer.sample(kernel(up), {}),
          timer.sample({}, kernel(down)),
          timer.sample(kernel({down.to, up.from, bytes}), {}),
          timer.sample(engine(up), mover(down, false)),
          timer.sample(mover(up, true), mover(down, false)),
          timer.sample(mover(up, true), paced_down),
          timer.sample(engine(up), paced_down)};
}

void set_link_rates(MachineProfile& profile, std::span<const LinkRound> rounds) {
  LinkRound means{};
  for (std::size_t traffic = 0; traffic < means.size(); ++traffic) {
    means.at(traffic) = {mean_rate(rounds, traffic, &Rates::h2d),
                         mean_rate(rounds, traffic, &Rates::d2h)};
  }
  const auto& [engine_up, engine_down, engines, kernel_up, kernel_down, through, mixed, movers,
               paced, mixed_paced] = means;
  profile.h2d_gbps = engine_up.h2d;
  profile.d2h_gbps = engine_down.d2h;
  profile.mapped_h2d_gbps = kernel_up.h2d;
  profile.mapped_d2h_gbps = kernel_down.d2h;
  profile.mapped_duplex_gbps = through.h2d;
  profile.paced_total_gbps = paced.h2d + paced.d2h;
  profile.mixed_total_gbps = mixed_paced.h2d + mixed_paced.d2h;
  const auto set = [](double& h2d, double& d2h, Rates both, Rates alone) {
    const Rates together = rates_while_both_run(both, alone);
    h2d = together.h2d;
    d2h = together.d2h;
  };
  set(profile.duplex_h2d_gbps, profile.duplex_d2h_gbps, engines, {engine_up.h2d, engine_down.d2h});
  set(profile.mixed_h2d_gbps, profile.mixed_d2h_gbps, mixed, {engine_up.h2d, kernel_down.d2h});
  set(profile.movers_h2d_gbps, profile.movers_d2h_gbps, movers, {kernel_up.h2d, kernel_down.d2h});
}

}  // namespace streamlap
