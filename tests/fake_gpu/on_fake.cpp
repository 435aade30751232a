// What the shared tests need of the fake GPU.
#include <sstream>

#include <gtest/gtest.h>

#include "streamlap/detail/staging/pool.hpp"
#include "tests/fake_gpu/fake_gpu.hpp"
#include "tests/gpu/backend.hpp"
#include "tests/gpu/test_kernels.hpp"

namespace streamlap::testing {
namespace {

fake_gpu::Usage& usage_before() {
  static fake_gpu::Usage usage;
  return usage;
}

template <class T>
fake_gpu::Bytes bytes_of(Span<T> values) {
  return {values.data(), values.size_bytes()};
}

template <class T>
fake_gpu::Bytes bytes_of(Rows<T> rows) {
  return {rows.first, ((rows.count - 1) * rows.pitch) + (rows.width * sizeof(T))};
}

void launch(const auto& kernel, cudaStream_t stream, std::vector<fake_gpu::Bytes> touched) {
  std::erase_if(touched, [](fake_gpu::Bytes bytes) { return bytes.begin == nullptr; });
  const auto body = [kernel] {
    for (std::size_t thread = 0; thread < kernel.threads(); ++thread) kernel(thread);
  };
  fake_gpu::launch(stream, body, touched);
}

}  // namespace

void enqueue(const Blend& kernel, cudaStream_t stream) {
  launch(kernel, stream,
         {bytes_of(kernel.in),
          bytes_of(kernel.out),
          bytes_of(kernel.table),
          {kernel.total, sizeof(Value)}});
}

void enqueue(const KeepMultiples& kernel, cudaStream_t stream) {
  launch(kernel, stream, {bytes_of(kernel.in), bytes_of(kernel.kept.values)});
}

void enqueue(const Shift& kernel, cudaStream_t stream) {
  launch(kernel, stream, {bytes_of(kernel.in), bytes_of(kernel.out)});
}

void enqueue_too_large_a_block(cudaStream_t stream) { fake_gpu::fail_launch(stream); }

// `--gtest_repeat` with `--gtest_shuffle` gives each repetition other orders.
void begin_test() {
  const auto seed = static_cast<std::uint64_t>(
      GTEST_FLAG_GET(shuffle) ? ::testing::UnitTest::GetInstance()->random_seed() : 0);
  StagingPool::release_all();
  fake_gpu::reset({.order = static_cast<fake_gpu::Order>((seed + 1) % 3), .seed = seed});
  usage_before() = fake_gpu::live();
}

std::string faults_of_test() {
  std::ostringstream faults;
  for (const std::string& violation : fake_gpu::violations()) faults << violation << '\n';
  if (fake_gpu::work_pending()) faults << "work is still pending\n";
  StagingPool::release_all();
  if (fake_gpu::live() != usage_before()) faults << "leaked: " << fake_gpu::live() << '\n';
  return faults.str();
}

std::size_t resources_held() {
  StagingPool::release_all();
  const auto [streams, events, graphs, registrations, device_bytes, pinned_bytes] =
      fake_gpu::live();
  return streams + events + graphs + registrations + device_bytes + pinned_bytes;
}

}  // namespace streamlap::testing
