// Streams, events and kernels.
#include <utility>

#include "tests/fake_gpu/runtime.hpp"

namespace fake_gpu {
namespace {

bool is_null_stream(cudaStream_t handle) {
  return handle == nullptr || handle == cudaStreamLegacy || handle == cudaStreamPerThread;
}

cudaError_t stale(const std::string& what) {
  return runtime().violation("use of a destroyed " + what, cudaErrorInvalidResourceHandle);
}

EventState* find_event(cudaEvent_t handle) {
  const auto found = runtime().events.find(handle);
  return found == runtime().events.end() ? nullptr : &found->second;
}

std::chrono::nanoseconds on_clock(std::chrono::steady_clock::time_point time) {
  return time.time_since_epoch() - (time.time_since_epoch() % runtime().machine.clock_tick);
}

cudaError_t refuse_if_captured(const Position& position, cudaError_t error) {
  if (!position.capture) return cudaSuccess;
  return position.capture->ended ? cudaErrorInvalidValue : invalidate(*position.capture, error);
}

cudaError_t enqueue_kernel(Lock& lock, cudaStream_t handle, Work work,
                           const std::vector<Bytes>& touches) {
  work.valid = still_allocated(touches);
  if (!std::ranges::all_of(touches, is_addressable)) {
    work.valid = [] {
      runtime().lose_context(runtime().violation("a kernel touches memory that it cannot address",
                                                 cudaErrorIllegalAddress));
      return false;
    };
  }
  work.body = [body = std::move(work.body)] {
    try {
      body();
    } catch (...) {
      lose_context(cudaErrorLaunchFailure);
    }
  };
  const cudaError_t error = enqueue(handle, std::move(work));
  if (error != cudaSuccess || runtime().machine.order != Order::launch_blocking) return error;
  return find_stream(handle)->capture ? cudaSuccess : synchronize(lock, handle);
}

void invalidate_capture_of(cudaStream_t handle) {
  const StreamState* stream = find_stream(handle);
  if (stream != nullptr && stream->capture) stream->capture->invalidated = true;
}

}  // namespace

StreamState* find_stream(cudaStream_t handle) {
  if (is_null_stream(handle)) {
    StreamState& stream = runtime().null_streams[current_context()];
    stream.device = current_device();
    stream.context = current_context();
    return &stream;
  }
  const auto found = runtime().streams.find(handle);
  return found == runtime().streams.end() ? nullptr : &found->second;
}

cudaError_t enqueue(cudaStream_t handle, Work work) {
  StreamState* stream = find_stream(handle);
  if (stream == nullptr) return stale("stream");
  if (Capture* capture = stream->capture.get()) {
    if (capture->invalidated) return cudaErrorStreamCaptureInvalidated;
    capture->nodes.push_back({std::move(work), stream->last_nodes});
    stream->last_nodes = {capture->nodes.size() - 1};
    return cudaSuccess;
  }
  std::vector after{stream->last};
  if (is_null_stream(handle)) {
    for (auto& [other_handle, other] : runtime().streams) {
      if (!other.blocking || other.context != stream->context) continue;
      if (other.capture) return invalidate(*other.capture, cudaErrorStreamCaptureImplicit);
      after.push_back(other.last);
    }
  } else if (stream->blocking) {
    after.push_back(runtime().null_streams[stream->context].last);
  }
  stream->last = runtime().queue.submit(std::move(work), after);
  return cudaSuccess;
}

cudaError_t synchronize(Lock& lock, cudaStream_t handle) {
  const StreamState* stream = find_stream(handle);
  if (stream == nullptr) return stale("stream");
  if (stream->capture) return invalidate(*stream->capture, cudaErrorStreamCaptureUnsupported);
  if (is_null_stream(handle)) enqueue(handle, {});
  runtime().queue.wait(lock, stream->last);
  return cudaSuccess;
}

void synchronize_device(Lock& lock) {
  std::vector ends{find_stream(nullptr)->last};
  for (const auto& [handle, stream] : runtime().streams) {
    if (stream.device == current_device()) ends.push_back(stream.last);
  }
  ends.push_back(runtime().destroyed_streams_end);
  runtime().queue.wait(lock, runtime().queue.submit({}, ends));
}

void launch_when(cudaStream_t stream, std::function<bool()> ready, std::function<void()> body,
                 const std::vector<Bytes>& touches) {
  Call call("cudaLaunchKernel");
  const cudaError_t error = call([&] {
    const StreamState* state = find_stream(stream);
    if (state != nullptr && state->context != current_context())
      return cudaErrorInvalidResourceHandle;
    if (runtime().machine.old_second_card && current_device() == 1)
      return cudaErrorNoKernelImageForDevice;
    return enqueue_kernel(call.lock(), stream, {std::move(body), std::move(ready)}, touches);
  });
  if (error != cudaSuccess) invalidate_capture_of(stream);
}

void launch(cudaStream_t stream, std::function<void()> body, const std::vector<Bytes>& touches) {
  launch_when(stream, {}, std::move(body), touches);
}

std::function<bool()> after(std::chrono::duration<double, std::micro> length) {
  return [length, start = std::optional<std::chrono::nanoseconds>()]() mutable {
    if (!start) start = clock();
    return clock() - *start >= length;
  };
}

void fail_launch(cudaStream_t stream, cudaError_t error) {
  Call("cudaLaunchKernel").even_if_failing([&] {
    invalidate_capture_of(stream);
    return error;
  });
}

std::chrono::nanoseconds clock() { return on_clock(std::chrono::steady_clock::now()); }

}  // namespace fake_gpu

using namespace fake_gpu;  // NOLINT(*-using-namespace): the runtime's functions are global

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int /*priority*/) {
  return Call("cudaStreamCreate")([&] {
    *stream = runtime().new_handle<cudaStream_t>();
    runtime().streams[*stream] = {
        {}, current_device(), current_context(), (flags & cudaStreamNonBlocking) == 0};
    runtime().add(&Usage::streams);
    return cudaSuccess;
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return cudaStreamCreateWithPriority(stream, flags, 0);
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) { return cudaStreamCreateWithFlags(stream, 0); }

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return Call(__func__).even_if_failing([&] {
    const auto destroyed = runtime().streams.extract(stream);
    if (!destroyed) return stale("stream");
    if (const OperationPtr& last = destroyed.mapped().last; !is_done(last)) {
      OperationPtr& end = runtime().destroyed_streams_end;
      end = runtime().queue.submit({}, {end, last});
    }
    --runtime().live.streams;
    return cudaSuccess;
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  Call call(__func__);
  return call.even_if_failing([&] {
    if (const cudaError_t error = refuse_in_capture()) return error;
    return synchronize(call.lock(), stream);
  });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  Call call(__func__);
  return call([&] {
    const StreamState* state = find_stream(stream);
    if (state == nullptr) return stale("stream");
    if (state->capture) return invalidate(*state->capture, cudaErrorStreamCaptureUnsupported);
    std::vector ends{state->last};
    for (const auto& [handle, other] : runtime().streams) {
      if (is_null_stream(stream) && other.blocking && other.context == state->context)
        ends.push_back(other.last);
    }
    const auto has_ended = [&](const OperationPtr& end) {
      return runtime().queue.query(call.lock(), end);
    };
    return std::ranges::all_of(ends, has_ended) ? cudaSuccess : cudaErrorNotReady;
  });
}

cudaError_t cudaDeviceSynchronize() {
  Call call(__func__);
  return call.even_if_failing([&] {
    for (const auto& [handle, stream] : runtime().streams) {
      if (stream.capture) return invalidate(*stream.capture, cudaErrorStreamCaptureUnsupported);
    }
    synchronize_device(call.lock());
    return cudaSuccess;
  });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  return Call(__func__)([&] { return enqueue(stream, {[=] { function(data); }}); });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return Call("cudaEventCreate")([&] {
    *event = runtime().new_handle<cudaEvent_t>();
    runtime().events[*event] = {{}, current_context(), (flags & cudaEventDisableTiming) == 0};
    runtime().add(&Usage::events);
    return cudaSuccess;
  });
}

cudaError_t cudaEventCreate(cudaEvent_t* event) { return cudaEventCreateWithFlags(event, 0); }

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return Call(__func__).even_if_failing([&] {
    if (runtime().events.erase(event) == 0) return stale("event");
    --runtime().live.events;
    return cudaSuccess;
  });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return Call(__func__)([&] {
    EventState* recorded = find_event(event);
    const StreamState* recording = find_stream(stream);
    if (recorded == nullptr || recording == nullptr) return stale("event or stream");
    if (recorded->context != recording->context) return cudaErrorInvalidResourceHandle;
    if (const cudaError_t error = enqueue(stream, {})) return error;
    static_cast<Position&>(*recorded) = *recording;
    return cudaSuccess;
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  return Call(__func__)([&] {
    const EventState* awaited = find_event(event);
    StreamState* waiting = find_stream(stream);
    if (awaited == nullptr || waiting == nullptr) return stale("event or stream");
    if (!awaited->capture) {
      if (!awaited->last) return cudaSuccess;
      if (waiting->capture) return invalidate(*waiting->capture, cudaErrorStreamCaptureIsolation);
      waiting->last = runtime().queue.submit({}, {waiting->last, awaited->last});
      return cudaSuccess;
    }
    if (awaited->capture->ended) return cudaErrorInvalidValue;
    if (awaited->capture->invalidated) return cudaErrorStreamCaptureInvalidated;
    if (is_null_stream(stream))
      return invalidate(*awaited->capture, cudaErrorStreamCaptureUnsupported);
    if (waiting->capture && waiting->capture != awaited->capture)
      return invalidate(*waiting->capture, cudaErrorStreamCaptureMerge);
    waiting->capture = awaited->capture;
    std::ranges::copy(awaited->last_nodes, std::back_inserter(waiting->last_nodes));
    return cudaSuccess;
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  Call call(__func__);
  return call.even_if_failing([&] {
    const EventState* state = find_event(event);
    if (state == nullptr) return stale("event");
    if (const cudaError_t error = refuse_if_captured(*state, cudaErrorCapturedEvent)) return error;
    if (const cudaError_t error = refuse_in_capture()) return error;
    runtime().queue.wait(call.lock(), state->last);
    return cudaSuccess;
  });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  Call call(__func__);
  return call([&] {
    const EventState* state = find_event(event);
    if (state == nullptr) return stale("event");
    if (const cudaError_t error = refuse_if_captured(*state, cudaErrorCapturedEvent)) return error;
    return runtime().queue.query(call.lock(), state->last) ? cudaSuccess : cudaErrorNotReady;
  });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return Call(__func__)([&] {
    const EventState* first = find_event(start);
    const EventState* second = find_event(end);
    for (const EventState* event : {first, second}) {
      if (event == nullptr) return stale("event");
      if (!event->timed || !event->last || event->capture) return cudaErrorInvalidResourceHandle;
      if (!event->last->done) return cudaErrorNotReady;
    }
    *milliseconds = std::chrono::duration<float, std::milli>(on_clock(second->last->ended) -
                                                             on_clock(first->last->ended))
                        .count();
    return cudaSuccess;
  });
}
