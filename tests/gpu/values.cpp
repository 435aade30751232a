#include "tests/gpu/values.hpp"

#include <algorithm>
#include <random>

#include <sys/mman.h>

namespace streamlap::testing {
namespace {

template <class Buffer>
std::shared_ptr<void> allocate(std::size_t count) {
  const auto buffer = std::make_shared<Buffer>(count);
  return {buffer, buffer->data()};
}

void copy_now(void* to, const void* from, std::size_t bytes) {
  const Stream stream("test");
  copy_async(to, from, bytes, cudaMemcpyDefault, stream.get());
  stream.synchronize();
}

}  // namespace

Values noise(std::size_t count, unsigned seed) {
  Values values(count);
  std::ranges::generate(values, std::minstd_rand(seed + 1));
  return values;
}

Values blended(const Values& in, Value gain, std::size_t reach, const Values& table) {
  Values out(in.size());
  for (std::size_t i = 0; i < in.size(); ++i) {
    const Value above = reach != 0 && i >= reach ? in[i - reach] : 0;
    const Value below = reach != 0 && i + reach < in.size() ? in[i + reach] : 0;
    out[i] = (gain * (above + in[i] + below)) + (table.empty() ? 0 : table[i % table.size()]);
  }
  return out;
}

Placed::Placed(Where where, const Values& values) {
  const std::size_t bytes = values.size() * sizeof(Value);
  if (where == Where::pinned) {
    memory_ = allocate<PinnedBuffer<Value>>(values.size());
  } else if (where == Where::device) {
    memory_ = allocate<DeviceBuffer<Value>>(values.size());
  } else if (where == Where::managed) {
    void* managed = nullptr;
    check(cudaMallocManaged(&managed, bytes, cudaMemAttachGlobal), "cudaMallocManaged");
    memory_.reset(managed, cudaFree);
  } else {
    memory_.reset(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
                  [bytes](void* mapping) { munmap(mapping, bytes); });
  }
  span_ = {static_cast<Value*>(memory_.get()), values.size()};
  copy_now(memory_.get(), values.data(), bytes);
  if (where == Where::read_only) mprotect(memory_.get(), bytes, PROT_READ);
}

// The host reads its own memory without a CUDA call, which could hide a missing wait.
Values Placed::read() const {
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, span_.data()), "cudaPointerGetAttributes");
  if (attributes.type != cudaMemoryTypeDevice) return {span_.begin(), span_.end()};
  Values values(span_.size());
  copy_now(values.data(), span_.data(), span_.size_bytes());
  return values;
}

}  // namespace streamlap::testing
