// Errors, injected failures, and what tests can ask.
#include "tests/fake_gpu/runtime.hpp"

#include <algorithm>
#include <ostream>
#include <utility>

namespace fake_gpu {
namespace {

thread_local cudaError_t last_error = cudaSuccess;

cudaError_t remember(cudaError_t error) {
  if (error != cudaSuccess && error != cudaErrorNotReady) last_error = error;
  return error;
}

template <class T>
T read(T Runtime::* member) {
  const Lock lock(runtime().mutex);
  return runtime().*member;
}

}  // namespace

// Never destroyed: static objects of the program release their resources at exit.
Runtime& runtime() {
  static auto* const instance = new Runtime;
  return *instance;
}

int& current_device() {
  thread_local int device = 0;
  return device;
}

int& current_context() {
  thread_local int context = -1;
  return context;
}

void Runtime::lose_context(cudaError_t error) {
  if (sticky_error == cudaSuccess) sticky_error = error;
  queue.drop_work();
}

cudaError_t Runtime::violation(std::string text, cudaError_t error) {
  violations.push_back(std::move(text));
  return error;
}

Call::Call(std::string_view name) : lock_(runtime().mutex) {
  Runtime& gpu = runtime();
  gpu.calls.push_back(name);
  // A host that keeps asking may be watching pinned memory, which any stream can write.
  gpu.queries_in_a_row = name.ends_with("Query") ? gpu.queries_in_a_row + 1 : 0;
  for (std::size_t step = 6; step < std::min<std::size_t>(gpu.queries_in_a_row, 40); ++step)
    gpu.queue.advance(lock_);
  if (!gpu.failure || (!gpu.failure->call.empty() && gpu.failure->call != name)) return;
  if (--gpu.failure->nth > 0) return;
  injected_ = gpu.failure->error;
  if (gpu.failure->sticky) gpu.lose_context(injected_);
  gpu.failure.reset();
  gpu.failure_happened = true;
}

cudaError_t Call::operator()(const std::function<cudaError_t()>& body) const {
  const bool fails = injected_ != cudaSuccess || runtime().sticky_error != cudaSuccess;
  return even_if_failing(fails ? [] { return cudaSuccess; } : body);
}

cudaError_t Call::even_if_failing(const std::function<cudaError_t()>& body) const {
  if (current_context() < 0) current_context() = current_device();
  const cudaError_t own = body();
  if (runtime().sticky_error != cudaSuccess) return remember(runtime().sticky_error);
  return remember(injected_ != cudaSuccess ? injected_ : own);
}

cudaError_t Call::without_context(const std::function<cudaError_t()>& body) const {
  return remember(injected_ != cudaSuccess ? injected_ : body());
}

void reset(const Machine& machine) {
  Runtime& gpu = runtime();
  Lock lock(gpu.mutex);
  gpu.queue.wait_for_all(lock);
  gpu.queue.restart(machine.seed, machine.order != Order::lazy, gpu.mutex);
  release_freed_memory();
  gpu.machine = machine;
  gpu.sticky_error = last_error = cudaSuccess;
  gpu.failure.reset();
  gpu.failure_happened = false;
  gpu.calls.clear();
  gpu.violations.clear();
  gpu.peak = gpu.live;
  current_device() = 0;
  current_context() = -1;
}

void lose_context(cudaError_t error) {
  const Lock lock(runtime().mutex);
  runtime().lose_context(error);
}

void fail(const Failure& failure) {
  const Lock lock(runtime().mutex);
  runtime().failure = failure;
  runtime().failure_happened = false;
}

Machine machine() { return read(&Runtime::machine); }
bool failure_happened() { return read(&Runtime::failure_happened); }
std::vector<std::string_view> calls() { return read(&Runtime::calls); }
std::size_t count_calls(std::string_view name) { return std::ranges::count(calls(), name); }
Usage live() { return read(&Runtime::live); }
Usage peak() { return read(&Runtime::peak); }
std::vector<std::string> violations() { return read(&Runtime::violations); }

bool work_pending() {
  const Lock lock(runtime().mutex);
  return runtime().queue.pending();
}

std::ostream& operator<<(std::ostream& out, const Usage& usage) {
  return out << usage.streams << " streams, " << usage.events << " events, " << usage.graphs
             << " graphs, " << usage.registrations << " registrations, " << usage.device_bytes
             << " device bytes, " << usage.pinned_bytes << " pinned bytes";
}

}  // namespace fake_gpu

cudaError_t cudaPeekAtLastError() {
  const cudaError_t sticky = fake_gpu::read(&fake_gpu::Runtime::sticky_error);
  return sticky != cudaSuccess ? sticky : fake_gpu::last_error;
}

cudaError_t cudaGetLastError() {
  const cudaError_t error = cudaPeekAtLastError();
  fake_gpu::last_error = cudaSuccess;
  return error;
}

const char* cudaGetErrorName(cudaError_t error) {
  switch (error) {
#define STREAMLAP_NAME(name) \
  case name: return #name
    STREAMLAP_NAME(cudaSuccess);
    STREAMLAP_NAME(cudaErrorCallRequiresNewerDriver);
    STREAMLAP_NAME(cudaErrorCapturedEvent);
    STREAMLAP_NAME(cudaErrorHostMemoryAlreadyRegistered);
    STREAMLAP_NAME(cudaErrorHostMemoryNotRegistered);
    STREAMLAP_NAME(cudaErrorIllegalAddress);
    STREAMLAP_NAME(cudaErrorIllegalState);
    STREAMLAP_NAME(cudaErrorInvalidConfiguration);
    STREAMLAP_NAME(cudaErrorInvalidDevice);
    STREAMLAP_NAME(cudaErrorInvalidPitchValue);
    STREAMLAP_NAME(cudaErrorInvalidResourceHandle);
    STREAMLAP_NAME(cudaErrorInvalidValue);
    STREAMLAP_NAME(cudaErrorLaunchFailure);
    STREAMLAP_NAME(cudaErrorMemoryAllocation);
    STREAMLAP_NAME(cudaErrorNoDevice);
    STREAMLAP_NAME(cudaErrorNoKernelImageForDevice);
    STREAMLAP_NAME(cudaErrorNotReady);
    STREAMLAP_NAME(cudaErrorNotSupported);
    STREAMLAP_NAME(cudaErrorStreamCaptureImplicit);
    STREAMLAP_NAME(cudaErrorStreamCaptureInvalidated);
    STREAMLAP_NAME(cudaErrorStreamCaptureIsolation);
    STREAMLAP_NAME(cudaErrorStreamCaptureMerge);
    STREAMLAP_NAME(cudaErrorStreamCaptureUnjoined);
    STREAMLAP_NAME(cudaErrorStreamCaptureUnmatched);
    STREAMLAP_NAME(cudaErrorStreamCaptureUnsupported);
#undef STREAMLAP_NAME
    default: return "cudaErrorUnknown";
  }
}

const char* cudaGetErrorString(cudaError_t /*error*/) { return "an error of the fake GPU"; }
