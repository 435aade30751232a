// Stream capture and graphs.
#include <utility>

#include "tests/fake_gpu/runtime.hpp"

namespace fake_gpu {
namespace {

thread_local cudaStreamCaptureMode thread_mode = cudaStreamCaptureModeGlobal;

bool all_lead_to(const GraphNodes& nodes, const std::vector<std::size_t>& ends) {
  std::set<std::size_t> followed(ends.begin(), ends.end());
  for (const GraphNode& node : nodes) followed.insert(node.after.begin(), node.after.end());
  return followed.size() == nodes.size();
}

template <class Handle>
cudaError_t keep_graph(Handle* handle, GraphNodes nodes) {
  *handle = runtime().new_handle<Handle>();
  runtime().graphs[*handle] = std::move(nodes);
  runtime().add(&Usage::graphs);
  return cudaSuccess;
}

cudaError_t stale_graph() {
  return runtime().violation("use of a destroyed graph", cudaErrorInvalidValue);
}

cudaError_t destroy_graph(std::string_view name, const void* handle) {
  GraphNodes nodes;  // outlives the call, since what a kernel's body holds may call CUDA as it goes
  return Call(name).even_if_failing([&] {
    const auto destroyed = runtime().graphs.extract(handle);
    if (!destroyed) return stale_graph();
    nodes = std::move(destroyed.mapped());
    --runtime().live.graphs;
    return cudaSuccess;
  });
}

}  // namespace

cudaError_t invalidate(Capture& capture, cudaError_t error) {
  capture.invalidated = true;
  return error;
}

cudaError_t refuse_in_capture() {
  if (thread_mode == cudaStreamCaptureModeRelaxed) return cudaSuccess;
  for (const auto& [handle, stream] : runtime().streams) {
    Capture* capture = stream.capture.get();
    if (capture == nullptr || capture->mode == cudaStreamCaptureModeRelaxed) continue;
    const bool global =
        capture->mode == cudaStreamCaptureModeGlobal && thread_mode == cudaStreamCaptureModeGlobal;
    if (global || capture->thread == std::this_thread::get_id())
      return invalidate(*capture, cudaErrorStreamCaptureUnsupported);
  }
  return cudaSuccess;
}

}  // namespace fake_gpu

using namespace fake_gpu;  // NOLINT(*-using-namespace): the runtime's functions are global

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  std::swap(*mode, thread_mode);
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return Call(__func__)([&] {
    if (!runtime().streams.contains(stream)) return cudaErrorStreamCaptureUnsupported;
    StreamState& origin = *find_stream(stream);
    if (origin.capture) return cudaErrorIllegalState;
    origin.capture = std::make_shared<Capture>(
        Capture{.origin = stream, .thread = std::this_thread::get_id(), .mode = mode});
    return cudaSuccess;
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return Call(__func__)([&] {
    const StreamState* state = find_stream(stream);
    if (state == nullptr) return cudaErrorInvalidResourceHandle;
    *status = cudaStreamCaptureStatusNone;
    if (!state->capture) return cudaSuccess;
    *status = state->capture->invalidated ? cudaStreamCaptureStatusInvalidated
                                          : cudaStreamCaptureStatusActive;
    return cudaSuccess;
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  *graph = nullptr;
  GraphNodes nodes;
  const Call call(__func__);
  const cudaError_t error = call.even_if_failing([&] {
    const StreamState* origin = find_stream(stream);
    if (origin == nullptr || !origin->capture) return cudaErrorIllegalState;
    const std::shared_ptr<Capture> capture = origin->capture;
    if (capture->origin != stream) return invalidate(*capture, cudaErrorStreamCaptureUnmatched);
    const bool joined = all_lead_to(capture->nodes, origin->last_nodes);
    for (auto& [handle, member] : runtime().streams) {
      if (member.capture == capture) static_cast<Position&>(member) = {.last = member.last};
    }
    capture->ended = true;
    nodes = std::move(capture->nodes);
    if (capture->invalidated) return cudaErrorStreamCaptureInvalidated;
    return joined ? cudaSuccess : cudaErrorStreamCaptureUnjoined;
  });
  return error != cudaSuccess ? error : keep_graph(graph, std::move(nodes));
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  return Call(__func__)([&] {
    if (!runtime().graphs.contains(graph)) return stale_graph();
    return keep_graph(executable, runtime().graphs[graph]);
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return Call(__func__)([&] {
    if (!runtime().graphs.contains(executable)) return stale_graph();
    if (const cudaError_t error = enqueue(stream, {})) return error;
    StreamState& state = *find_stream(stream);
    if (state.capture) return invalidate(*state.capture, cudaErrorStreamCaptureUnsupported);
    std::vector<OperationPtr> operations;
    for (const GraphNode& node : runtime().graphs[executable]) {
      std::vector after{state.last};
      for (const std::size_t earlier : node.after) after.push_back(operations[earlier]);
      operations.push_back(runtime().queue.submit(node.work, after));
    }
    operations.push_back(state.last);
    state.last = runtime().queue.submit({}, operations);
    return cudaSuccess;
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return destroy_graph(__func__, graph); }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph) { return destroy_graph(__func__, graph); }
