#include "tests/gpu/gpu_test.hpp"

#include "streamlap/detail/verify/problem.hpp"
#include "streamlap/plan.hpp"
#include "tests/gpu/backend.hpp"

namespace streamlap::testing {

void GpuTest::SetUp() {
  begin_test();
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status != cudaSuccess) GTEST_SKIP() << "no usable GPU: " << cudaGetErrorName(status);
}

void GpuTest::TearDown() { EXPECT_EQ(faults_of_test(), ""); }

Bytes run_whole(VerifiedWorkload& workload) {
  const Shape shape = workload.shape();
  std::vector<Bytes> host;
  host.reserve(shape.arrays.size());
  for (const Array& array : shape.arrays) host.emplace_back(host_bytes(shape, array), poison_byte);
  const HostArrays arrays(host.begin(), host.end());
  workload.fill(arrays);
  const std::vector<Bytes> inputs = host;

  const Stream stream("test");
  const DeviceBuffer<std::byte> scratch(shape.scratch_per_chunk +
                                        (shape.items * shape.scratch_per_item));
  std::vector<DeviceBuffer<std::byte>> device;
  Chunk chunk{.count = shape.items, .total = shape.items, .scratch = scratch.data()};
  for (const Bytes& bytes : host) {
    chunk.arrays.push_back(device.emplace_back(bytes.size()).data());
    copy_async(chunk.arrays.back(), bytes.data(), bytes.size(), cudaMemcpyHostToDevice,
               stream.get());
  }
  workload.launch(chunk, stream.get());
  for (std::size_t index = 0; index < host.size(); ++index) {
    if (!comes_down(shape.arrays[index].role)) continue;
    copy_async(host[index].data(), device[index].data(), host[index].size(), cudaMemcpyDeviceToHost,
               stream.get());
  }
  stream.synchronize();
  workload.finish(arrays);
  workload.verify({inputs.begin(), inputs.end()}, arrays);
  return host.back();
}

Bytes run_planned(std::unique_ptr<VerifiedWorkload> workload, const PlanSpec& spec) {
  const PinnedBuffer<std::byte> pinned(Problem::bytes_for(workload->shape()));
  Problem problem(std::move(workload), pinned);
  Executor executor(problem.workload(), make_plan(problem.shape(), spec),
                    {.devices = std::vector(spec.devices, 0)});
  executor.run(problem.arrays(spec.memory));
  problem.poison(spec.memory, executor.resources());
  problem.restore(spec.memory);
  executor.run(problem.arrays(spec.memory));
  problem.verify(executor.results());
  const auto last = executor.results().back().as<std::byte>();
  return {last.begin(), last.end()};
}

std::vector<PlanSpec> assorted_specs(const Shape& shape) {
  using enum Schedule;
  using enum Memory;
  std::vector<PlanSpec> specs{
      {serial, pinned},
      {depth, pinned, 32, 32},
      {breadth, pageable, 3, 7, 2},
      {engines, pinned, 4, 9, 2},
      {taper, pinned, 3, 4},
      {graph, pinned, 3, 5, 2},
      {zero_copy, mapped, 2, 3},
      {engines, registered, 3, 3},
      {depth, staged, 3, 11},
      {zero_copy, staged, 3, 8},
      {.schedule = paced, .streams = 3, .chunks = 5, .download_gbps = 20},
      {movers, pinned, 3, 6, 2},
      {.schedule = pieces, .memory = staged, .streams = 4, .chunks = 5, .piece_bytes = 8 * kibi},
      {engines, pinned, 3, 6, 2, 2}};
  std::erase_if(specs, [&](const PlanSpec& spec) { return !unsuitable(shape, spec).empty(); });
  return specs;
}

}  // namespace streamlap::testing
