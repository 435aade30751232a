// The other tests are only as strict as the fake, so it must show the faults that a GPU would.
#include "tests/fake_gpu/fake_gpu.hpp"

#include <atomic>
#include <set>
#include <thread>

#include <gmock/gmock.h>
#include <sys/mman.h>

#include "streamlap/cuda.hpp"

namespace streamlap {
namespace {

using fake_gpu::Order;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string order_of_two_streams(std::uint64_t seed, bool with_event) {
  fake_gpu::reset({.seed = seed});
  const Stream first("first");
  const Stream second("second");
  const Event event;
  std::string order;
  fake_gpu::launch(first.get(), [&] { order += 'a'; });
  fake_gpu::launch(first.get(), [&] { order += 'b'; });
  event.record(first.get());
  if (with_event) stream_wait(second.get(), event);
  fake_gpu::launch(second.get(), [&] { order += 'c'; });
  EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
  return order;
}

cudaGraphExec_t capture(const Stream& stream, const std::function<void()>& issue) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeThreadLocal);
  issue();
  if (cudaStreamEndCapture(stream.get(), &graph) != cudaSuccess) return nullptr;
  cudaGraphInstantiate(&executable, graph, 0);
  cudaGraphDestroy(graph);
  return executable;
}

TEST(FakeGpu, RunsEveryOrderThatStreamsAndEventsAllow) {
  std::set<std::string> free;
  std::set<std::string> held;
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    free.insert(order_of_two_streams(seed, false));
    held.insert(order_of_two_streams(seed, true));
  }
  EXPECT_THAT(free, ElementsAre("abc", "acb", "cab"));
  EXPECT_THAT(held, ElementsAre("abc"));
}

TEST(FakeGpu, LazyWorkRunsOnlyWhenForced) {
  fake_gpu::reset();
  const Stream asked("asked");
  const Stream other("other");
  bool other_ran = false;
  fake_gpu::launch(other.get(), [&] { other_ran = true; });
  fake_gpu::launch(asked.get(), [] {});
  while (cudaStreamQuery(asked.get()) == cudaErrorNotReady) {
  }
  EXPECT_FALSE(other_ran);
  EXPECT_TRUE(fake_gpu::work_pending());
  other.synchronize();
  EXPECT_TRUE(other_ran);
}

TEST(FakeGpu, ServesManyThreadsInEachOrder) {
  for (const Order order : {Order::eager, Order::lazy, Order::launch_blocking}) {
    fake_gpu::reset({.order = order});
    const fake_gpu::Usage before = fake_gpu::live();
    std::vector<std::jthread> threads;
    for (int value = 1; value <= 4; ++value) {
      threads.emplace_back([value] {
        const Stream stream("own");
        const DeviceBuffer<int> device(1);
        int result = 0;
        copy_async(device.data(), &value, sizeof(int), cudaMemcpyHostToDevice, stream.get());
        fake_gpu::launch(stream.get(), [&] { *device.data() *= 2; });
        copy_async(&result, device.data(), sizeof(int), cudaMemcpyDeviceToHost, stream.get());
        EXPECT_EQ(result, 2 * value);
      });
    }
    threads.clear();
    EXPECT_EQ(fake_gpu::live(), before);
  }
}

TEST(FakeGpu, AReplayOnAReusedAddressIsAViolation) {
  fake_gpu::reset();
  const Stream stream("origin");
  DeviceBuffer<int> buffer(8);
  const int* address = buffer.data();
  const Owned<cudaGraphExec_t, cudaGraphExecDestroy> graph(
      capture(stream, [&] { fill_async(buffer.data(), 0, 32, stream.get()); }));
  buffer = {};
  buffer = DeviceBuffer<int>(8);
  ASSERT_EQ(buffer.data(), address);
  cudaGraphLaunch(graph.get(), stream.get());
  EXPECT_EQ(cudaStreamSynchronize(stream.get()), cudaErrorIllegalAddress);
  EXPECT_THAT(fake_gpu::violations(), ElementsAre(HasSubstr("freed")));
}

TEST(FakeGpu, ACaptureFailsIfItAllocatesOrIsNotJoined) {
  fake_gpu::reset();
  const Stream origin("origin");
  const Stream fork("fork");
  const Event event;
  EXPECT_EQ(capture(origin, [] { EXPECT_THROW(DeviceBuffer<int>(1), CudaError); }), nullptr);
  const auto fork_only = [&] {
    event.record(origin.get());
    stream_wait(fork.get(), event);
    fake_gpu::launch(fork.get(), [] {});
  };
  EXPECT_EQ(capture(origin, fork_only), nullptr);
  EXPECT_EQ(cudaGetLastError(), cudaErrorStreamCaptureUnjoined);
}

TEST(FakeGpu, FailsTheChosenCallAndKeepsAFault) {
  fake_gpu::reset();
  const Stream stream("stream");
  fake_gpu::fail({.nth = 2, .call = "cudaMalloc", .error = cudaErrorMemoryAllocation});
  const DeviceBuffer<int> first(1);
  EXPECT_THROW(DeviceBuffer<int>(1), CudaError);
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);

  int pageable = 0;
  fake_gpu::launch(stream.get(), [] {}, {{&pageable, sizeof(pageable)}});
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  EXPECT_THROW(stream.synchronize(), CudaError);
  EXPECT_EQ(cudaGetLastError(), cudaErrorIllegalAddress);
}

TEST(FakeGpu, RegistersOnceAndReadOnlyMemoryOnRequest) {
  fake_gpu::reset({.wsl2 = true});
  void* page = mmap(nullptr, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  EXPECT_EQ(cudaHostRegister(page, 4096, 0), cudaErrorInvalidValue);
  EXPECT_EQ(cudaHostRegister(page, 4096, cudaHostRegisterReadOnly), cudaSuccess);
  EXPECT_EQ(cudaHostRegister(page, 8, cudaHostRegisterReadOnly),
            cudaErrorHostMemoryAlreadyRegistered);
  void* on_device = nullptr;
  EXPECT_EQ(cudaHostGetDevicePointer(&on_device, page, 0), cudaSuccess);
  EXPECT_NE(on_device, page);
  EXPECT_EQ(cudaHostUnregister(page), cudaSuccess);
  munmap(page, 4096);
}

}  // namespace
}  // namespace streamlap
