#include "streamlap/detail/timing/gate.hpp"

#include "streamlap/detail/cuda/kernels.hpp"
#include "tests/gpu/gpu_test.hpp"

namespace streamlap::testing {
namespace {

using GpuLargeGate = GpuTest;

TEST_F(GpuLargeGate, TimesOutBehindABlockingCallAndThenStaysOpen) {
  const Stream stream("gated");
  empty_kernel(stream.get());
  stream.synchronize();
  Gate gate;
  EXPECT_FALSE(gate.try_time(stream.get(), [&] { stream.synchronize(); }));
  EXPECT_FALSE(gate.stays_open());
  gate.time(stream.get(), [&] { stream.synchronize(); });
  EXPECT_TRUE(gate.stays_open());
}

}  // namespace
}  // namespace streamlap::testing
