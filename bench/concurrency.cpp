#include <algorithm>

#include <fmt/format.h>

#include "bench/families.hpp"
#include "bench/probe.hpp"
#include "streamlap/detail/cuda/device.hpp"
#include "streamlap/detail/cuda/kernels.hpp"
#include "streamlap/detail/support/sampling.hpp"
#include "streamlap/errors.hpp"

namespace streamlap::bench {
namespace {

constexpr int iterations = 5;
constexpr std::size_t copy_bytes = 32 * mebi;
constexpr Microseconds small_kernel{500};

struct Rig {
  Stream first{"first"};
  Stream second{"second"};
  PinnedBuffer<std::byte> pinned{2 * copy_bytes};
  std::vector<std::byte> pageable = std::vector<std::byte>(copy_bytes);
  DeviceBuffer<std::byte> device{2 * copy_bytes};

  // The two tasks use different halves of the buffers.
  void upload(std::size_t half, const Stream& stream) const {
    copy_async(device.data() + (half * copy_bytes), pinned.data() + (half * copy_bytes), copy_bytes,
               cudaMemcpyHostToDevice, stream.get());
  }
  void download(std::byte* to, const Stream& stream) const {
    copy_async(to, device.data() + copy_bytes, copy_bytes, cudaMemcpyDeviceToHost, stream.get());
  }
  void download(const Stream& stream) const { download(pinned.data() + copy_bytes, stream); }
};

// Each task alone, then both. The second is given the first's length, to match it if it can.
Reading side_by_side(auto&& first, auto&& second) {
  const Microseconds first_alone = until_idle(first);
  const Microseconds second_alone = until_idle([&] { second(first_alone); });
  const Microseconds together = until_idle([&] {
    first();
    second(first_alone);
  });
  return {.time = together,
          .serial = first_alone + second_alone,
          .floor = std::max(first_alone, second_alone)};
}

Reading host_and_kernel(Rig& rig, bool control) {
  const auto launch = [&] {
    spin(2 * small_kernel, rig.first.get());
    if (control) rig.first.synchronize();
  };
  return side_by_side(launch, work_on_host);
}

Reading host_and_copy(Rig& rig, bool control) {
  return side_by_side(
      [&] { rig.download(control ? rig.pageable.data() : rig.pinned.data(), rig.first); },
      work_on_host);
}

Reading copy_and_kernel(Rig& rig, bool control) {
  return side_by_side(
      [&] { rig.upload(0, rig.first); },
      [&](Microseconds length) { spin(length, (control ? rig.first : rig.second).get()); });
}

Reading upload_and_download(Rig& rig, bool control) {
  return side_by_side([&] { rig.upload(0, rig.first); },
                      [&](Microseconds) { rig.download(control ? rig.first : rig.second); });
}

Reading two_copies(Rig& rig, bool control) {
  return side_by_side(
      [&] { rig.upload(0, rig.first); },
      [&](Microseconds) { control ? rig.download(rig.second) : rig.upload(1, rig.second); });
}

struct StreamsRig {
  std::vector<Stream> streams;

  explicit StreamsRig(std::size_t count) {
    while (streams.size() < count) streams.emplace_back(fmt::format("stream {}", streams.size()));
  }
};

// A stream's second kernel waits for its first, and can hold up other streams in the same queue.
Reading small_kernels(const StreamsRig& rig, int a_stream, bool control) {
  const auto launch_on = [&](const Stream& stream) {
    for (int kernel = 0; kernel < a_stream; ++kernel) spin(small_kernel, stream.get());
  };
  // It counts once for each stream, and so would a delay of the host's in it.
  const Microseconds alone =
      typical([&] { return until_idle([&] { launch_on(rig.streams.front()); }); });
  const Microseconds all = until_idle([&] {
    for (const Stream& stream : rig.streams) launch_on(control ? rig.streams.front() : stream);
  });
  return {.time = all, .serial = alone * rig.streams.size(), .floor = alone};
}

void add_small_kernels(Suite& suite, const char* variant, std::size_t streams, int a_stream,
                       bool control = false) {
  add_probe<StreamsRig>(
      suite,
      {.family = "concurrency",
       .workload = "small_kernels",
       .variant = variant,
       .streams = streams},
      iterations, [=](StreamsRig& rig) { return small_kernels(rig, a_stream, control); }, streams);
}

int second_device(const std::vector<int>& named) {
  if (named.size() > 1) return named[1];
  int count = 0;
  check(cudaGetDeviceCount(&count), "cudaGetDeviceCount");
  if (count < 2) throw Unsupported("needs two GPUs, and this machine has one");
  return (named.front() + 1) % count;
}

// A build leaves out a card that is too old, and that is no fault of the first.
Stream stream_on_second(int device) try {
  const DeviceScope scope(device);
  Stream stream("second device");
  empty_kernel(stream.get());
  return stream;
} catch (const CudaError& error) {
  if (error.status() != cudaErrorNoKernelImageForDevice) throw;
  throw Unsupported(fmt::format("this build has no code for the second GPU, device {}", device));
}

struct DevicesRig {
  int other_device;
  Stream near{"first device"};
  Stream far;

  explicit DevicesRig(const std::vector<int>& named)
      : other_device(second_device(named)), far(stream_on_second(other_device)) {}
};

Reading two_devices(const DevicesRig& rig, bool control) {
  const auto on_near = [&] {
    spin(2 * small_kernel, rig.near.get());
    if (control) rig.near.synchronize();
  };
  const auto on_far = [&](Microseconds) {
    const DeviceScope scope(rig.other_device);
    spin(2 * small_kernel, rig.far.get());
    rig.far.synchronize();
  };
  return side_by_side(on_near, on_far);
}

}  // namespace

void add_concurrency(Suite& suite) {
  const auto add = [&](const char* workload, const char* finding, const char* control,
                       Reading (*read)(Rig&, bool)) {
    for (const bool is_control : {false, true}) {
      add_probe<Rig>(suite, {"concurrency", workload, is_control ? control : finding}, iterations,
                     [=](Rig& rig) { return read(rig, is_control); });
    }
  };
  add("host_and_kernel", "asynchronous", "waited", host_and_kernel);
  add("host_and_copy", "pinned", "pageable", host_and_copy);
  add("copy_and_kernel", "two_streams", "one_stream", copy_and_kernel);
  add("upload_and_download", "two_streams", "one_stream", upload_and_download);
  add("two_copies", "same_way", "opposite_ways", two_copies);

  add_small_kernels(suite, "one_stream", 8, 1, true);
  for (const std::size_t streams : {2, 8, 16, 32, 64, 256})
    add_small_kernels(suite, "single", streams, 1);
  for (const std::size_t streams : {2, 8, 16, 32, 64})
    add_small_kernels(suite, "chained", streams, 2);

  for (const bool control : {false, true}) {
    add_probe<DevicesRig>(
        suite, {"concurrency", "two_devices", control ? "waited" : "asynchronous"}, iterations,
        [=](DevicesRig& rig) { return two_devices(rig, control); }, suite.options().devices);
  }
}

}  // namespace streamlap::bench
