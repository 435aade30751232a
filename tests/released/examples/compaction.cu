// Keeps one value in a hundred, and times that against the upload alone.
#include <algorithm>
#include <iostream>

#include <cub/device/device_select.cuh>
#include <streamlap/streamlap.hpp>

using namespace streamlap;

namespace {

struct IsRare {
  __host__ __device__ bool operator()(unsigned value) const { return value % 100 == 0; }
};

// Without `room`, CUB only says how much it needs.
std::size_t select(Span<std::byte> room, Span<const unsigned> values, PackedSpan<unsigned> kept,
                   cudaStream_t stream) {
  std::size_t bytes = room.size();
  check(cub::DeviceSelect::If(room.data(), bytes, values.data(), kept.values.data(), kept.count,
                              static_cast<std::int64_t>(values.size()), IsRare(), stream),
        "cub::DeviceSelect::If");
  return bytes;
}

Microseconds time_of(const auto& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::steady_clock::now() - start;
}

}  // namespace

int main() try {
  const PinnedBuffer<unsigned> values(64 * mebi);
  const PinnedBuffer<unsigned> kept(values.size());
  for (unsigned i = 0; unsigned& value : values) value = ++i * 2654435761U;

  const auto make_room = [&](StreamInfo info) {
    return DeviceBuffer<std::byte>(
        select({}, {values.data(), info.largest_chunk}, {}, info.stream));
  };
  Pipeline compact(values.size(), In<unsigned>("values"), Packed<unsigned>("kept"),
                   PerStream(make_room),
                   [](Launch at, auto in, auto out, const DeviceBuffer<std::byte>& room) {
                     select({room.data(), room.size()}, in, out, at.stream);
                   });
  const std::size_t count = compact.run(values, kept).front();

  std::vector<unsigned> wanted;
  std::ranges::copy_if(values, std::back_inserter(wanted), IsRare());
  if (!std::ranges::equal(wanted, std::span(kept.data(), count)))
    throw std::runtime_error("wrong values");

  const DeviceBuffer<unsigned> device(values.size());
  std::vector<double> ratios(15);
  for (double& ratio : ratios) {
    ratio = time_of([&] { compact.run(values, kept); }) / time_of([&] { upload(device, values); });
  }
  std::ranges::sort(ratios);
  std::cout << describe(compact.report().chosen) << ": kept " << count << " of " << values.size()
            << " in " << ratios[ratios.size() / 2] << " times the upload's time\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
