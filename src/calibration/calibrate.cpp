#include <algorithm>
#include <iterator>
#include <vector>

#include "streamlap/cuda.hpp"
#include "streamlap/detail/calibration/link_rates.hpp"
#include "streamlap/detail/calibration/sample_pipelines.hpp"
#include "streamlap/detail/cuda/device.hpp"
#include "streamlap/detail/cuda/kernels.hpp"
#include "streamlap/detail/cuda/nvtx.hpp"
#include "streamlap/detail/support/sampling.hpp"
#include "streamlap/tune.hpp"
#include "streamlap/units.hpp"

namespace streamlap {
namespace {

// Past the size up to which the driver sends an upload inside its command stream.
constexpr std::size_t small = 96 * kibi;
constexpr int repeats = 16;
// The host's speed wavers over tenths of a second, so each sample pipeline is timed this often.
constexpr int passes = 3;
// So does the link's, which is sampled before and after each pass.
constexpr Microseconds time_a_stretch = std::chrono::milliseconds(150);
constexpr std::size_t most_rounds_a_stretch = 8;
// Long enough to enqueue all repeats behind it, so that the GPU never waits for the host.
constexpr Microseconds head_start{500};

double beyond(double measured, double explained) { return std::max(0.0, measured - explained); }

class Calibration {
 public:
  explicit Calibration(std::size_t memory) : large_(memory / 2) {
    fill_async(device_.data(), 0, device_.size(), first_.get());
    first_.synchronize();
  }

  MachineProfile run() {
    MachineProfile profile{.gpu = device_properties().name,
                           .copy_engines = device_attribute(cudaDevAttrAsyncEngineCount)};
    profile.launch_us = device_us([&] { empty_kernel(first_.get()); });
    // The first round loads the kernels, and the second gives a pace for the rest.
    sample_link(host_, device_, 0);
    const LinkRound first_look = sample_link(host_, device_, 0);
    set_link_rates(profile, {&first_look, 1});
    std::vector<LinkRound> rounds;
    std::vector<std::vector<Observation>> timed;
    for (int pass = 0; pass <= passes; ++pass) {
      if (pass > 0) timed.push_back(time_sample_pipelines(host_, Microseconds(profile.launch_us)));
      const auto round = [&] { return sample_link(host_, device_, profile.d2h_gbps); };
      std::ranges::copy(sample_briefly(round, time_a_stretch, most_rounds_a_stretch),
                        std::back_inserter(rounds));
    }
    set_link_rates(profile, rounds);
    measure_calls(profile);
    measure_latencies(profile);
    // No call shows these alone, so the fit starts from shares that are usual on an H100.
    profile.switch_us = 0.25 * profile.copy_us;
    profile.small_upload_us = profile.copy_call_us;
    profile.small_batch_us = 1.4 * profile.copy_call_us;
    profile.many_streams_us = 0.25 * profile.copy_call_us;
    profile.duplex_copy_us = 0.6 * profile.copy_us;
    profile.move_us = 0.3 * profile.copy_us;
    return fit_costs(profile, median_of_passes(timed));
  }

 private:
  void upload(std::size_t bytes, const Stream& stream) const {
    copy_async(device_.data(), host_.data(), bytes, cudaMemcpyHostToDevice, stream.get());
  }
  void download(std::size_t bytes, const Stream& stream) const {
    copy_async(host_.data() + large_, device_.data() + large_, bytes, cudaMemcpyDeviceToHost,
               stream.get());
  }

  // On an idle GPU, as a pipeline's first calls find it.
  double call_us(auto enqueue) const {
    return typical([&] {
             const Microseconds time = host_time([&] {
               for (int repeat = 0; repeat < repeats; ++repeat) enqueue();
             });
             first_.synchronize();
             second_.synchronize();
             return time;
           }).count() /
           repeats;
  }

  void measure_calls(MachineProfile& profile) const {
    profile.launch_call_us = call_us([&] { empty_kernel(first_.get()); });
    profile.copy_call_us =
        beyond(call_us([&] { chain_in_one_stream(); }), profile.launch_call_us) / 2;
    profile.event_call_us = beyond(call_us([&] { chain_through_events(); }),
                                   profile.launch_call_us + (2 * profile.copy_call_us)) /
                            4;
  }

  double device_us(auto enqueue) const {
    return typical([&] {
             spin(head_start, first_.get());
             return event_time(first_.get(), [&] {
               for (int repeat = 0; repeat < repeats; ++repeat) enqueue();
             });
           }).count() /
           repeats;
  }

  void chain_in_one_stream() const {
    upload(small, first_);
    empty_kernel(first_.get());
    download(small, first_);
  }

  void chain_through_events() const {
    upload(small, first_);
    there_.record(first_.get());
    stream_wait(second_.get(), there_);
    empty_kernel(second_.get());
    back_.record(second_.get());
    stream_wait(first_.get(), back_);
    download(small, first_);
  }

  void measure_latencies(MachineProfile& profile) const {
    const double up = device_us([&] { upload(small, first_); });
    const double down = device_us([&] { download(small, first_); });
    const double moving =
        transfer_us(small, profile.h2d_gbps) + transfer_us(small, profile.d2h_gbps);
    profile.copy_us = beyond(up + down, moving) / 2;

    const double working = up + profile.launch_us + down;
    profile.handoff_us = beyond(device_us([&] { chain_in_one_stream(); }), working) / 3;
    profile.event_us =
        beyond(device_us([&] { chain_through_events(); }), working + profile.handoff_us) / 2;

    const Microseconds launch_and_wait = typical([&] {
      return host_time([&] {
        empty_kernel(first_.get());
        first_.synchronize();
      });
    });
    profile.round_trip_us =
        beyond(launch_and_wait.count(), profile.launch_call_us + profile.launch_us);
  }

  std::size_t large_;
  PinnedBuffer<std::byte> host_{2 * large_};
  DeviceBuffer<std::byte> device_{2 * large_};
  Stream first_{"calibration 0"};
  Stream second_{"calibration 1"};
  Event there_;
  Event back_;
};

}  // namespace

MachineProfile calibrate(std::size_t device_memory) {
  const NvtxRange range("calibration");
  forget_old_error();
  return Calibration(link_buffer_bytes(device_memory)).run();
}

}  // namespace streamlap
