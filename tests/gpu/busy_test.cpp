#include <thread>

#include "tests/gpu/gpu_test.hpp"
#include "tests/gpu/values.hpp"

namespace streamlap::testing {
namespace {

using GpuLargeBusy = GpuTest;

TEST_F(GpuLargeBusy, StagedCopiesFinishWhileOtherKernelsFillTheCard) {
  const Placed crowd(Where::device, 32 << 20);
  const Values values = noise(8 << 20);
  const Placed device(Where::device, values.size());
  const Stream own("copies");
  const std::jthread neighbour([&](const std::stop_token& stop) {
    const Stream stream("neighbour");
    const Span<Value> all(crowd.span().data(), crowd.span().size());
    const Blend kernel{.in = as_column<const Value>(all), .out = as_column(all)};
    while (!stop.stop_requested()) {
      for (int launch = 0; launch < 100; ++launch) enqueue(kernel, stream.get());
      stream.synchronize();
    }
  });
  for (int trip = 0; trip < 10; ++trip) {
    Values back(values.size());
    fill_async(device.span().data(), 0, device.span().size_bytes(), own.get());
    upload(device.span(), values, own.get());
    download(back, device.span(), own.get());
    ASSERT_TRUE(back == values) << "trip " << trip;
  }
}

}  // namespace
}  // namespace streamlap::testing
