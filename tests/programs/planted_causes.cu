#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <future>
#include <iostream>
#include <span>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>

// A textbook pipeline with one of `streamlap trace`'s causes planted in it, or with the advice for
// that cause applied. Each argument is one run: the fields of `Run`, parted by spaces.
// validation/trace_pairs/pairs.py writes them. The process's exit frees the buffers and streams.
namespace {

constexpr std::size_t most_bytes = std::size_t{256} << 20U;
constexpr std::size_t managed_bytes = std::size_t{64} << 20U;
constexpr int most_streams = 8;
constexpr int enough_streams = 4;
constexpr int enough_chunks = 16;
constexpr int block_threads = 1024;

struct Run {
  std::string range;
  std::string cause;
  bool fixed = false;
  std::size_t upload_bytes = 0;
  std::size_t download_bytes = 0;
  int kernel_us = 0;  // of all kernels together
  int chunks = 1;
  int streams = 1;
  int kernels_per_chunk = 1;
  bool small_kernels = false;  // one block each, so that several fit on the GPU
  int delay_us = 0;            // for each chunk, where the cause is work on the host
};

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

__device__ std::uint64_t now_ns() {
  std::uint64_t nanoseconds = 0;  // NOLINT(misc-const-correctness): the assembly writes it
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
  return nanoseconds;
}

// Reads and writes `words`, which may be none, and then waits.
__global__ void work(unsigned* words, std::size_t count, std::uint64_t nanoseconds) {
  const std::size_t threads = std::size_t{gridDim.x} * blockDim.x;
  for (std::size_t i = (std::size_t{blockIdx.x} * blockDim.x) + threadIdx.x; i < count;
       i += threads)
    ++words[i];
  const std::uint64_t start = now_ns();
  while (now_ns() - start < nanoseconds) {
  }
}

void stay_busy(int microseconds) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::microseconds(microseconds);
  while (std::chrono::steady_clock::now() < end) {
  }
}

void poll(cudaStream_t stream) {
  cudaError_t status = cudaErrorNotReady;
  while (status == cudaErrorNotReady) status = cudaStreamQuery(stream);
  check(status);
  cudaGetLastError();  // "not ready" is no error of the next launch
}

struct Resources {
  Resources() {
    check(cudaMallocHost(&pinned, 2 * most_bytes));
    check(cudaMalloc(&device, most_bytes));
    for (cudaStream_t& stream : streams) check(cudaStreamCreate(&stream));
    check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    int processors = 0;
    int threads = 0;
    check(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0));
    check(cudaDeviceGetAttribute(&threads, cudaDevAttrMaxThreadsPerMultiProcessor, 0));
    blocks_that_fill = processors * (threads / block_threads);
  }

  std::byte* pinned = nullptr;
  std::byte* device = nullptr;
  unsigned* managed = nullptr;
  std::vector<std::byte> pageable = std::vector<std::byte>(2 * most_bytes);
  std::vector<cudaStream_t> streams = std::vector<cudaStream_t>(most_streams);
  cudaEvent_t event = nullptr;
  int blocks_that_fill = 0;
};

class Pipeline {
 public:
  Pipeline(Run run, Resources& resources) : run_(std::move(run)), resources_(&resources) {
    const bool gets_streams = mended("single_stream") || mended("stage_waits");
    if (gets_streams) run_.streams = enough_streams;
    if (gets_streams || mended("few_chunks")) run_.chunks = std::max(run_.chunks, enough_chunks);
  }

  void run() {
    set_up();
    nvtxRangePushA(run_.range.c_str());
    nvtxRangePushA("pipeline");
    if (mended("idle_gaps") || mended("host_work")) prepare_on_other_threads();
    if (graph_ != nullptr) {
      check(cudaGraphLaunch(graph_, stream_of(0)));
    } else {
      for (int chunk = 0; chunk < run_.chunks; ++chunk) issue(chunk);
    }
    check(cudaDeviceSynchronize());
    nvtxRangePop();
    nvtxRangePop();
    if (graph_ != nullptr) check(cudaGraphExecDestroy(graph_));
    for (void* buffer : allocated_) check(cudaFreeHost(buffer));
  }

 private:
  [[nodiscard]] bool planted(std::string_view cause) const {
    return run_.cause == cause && !run_.fixed;
  }
  [[nodiscard]] bool mended(std::string_view cause) const {
    return run_.cause == cause && run_.fixed;
  }
  [[nodiscard]] cudaStream_t stream_of(int chunk) const {
    return resources_->streams.at(chunk % run_.streams);
  }

  void set_up() {
    if (planted("blocking_call")) {
      temporaries_.resize(run_.chunks);
      for (void*& temporary : temporaries_) check(cudaMalloc(&temporary, 256));
    }
    if (run_.cause == "page_faults") {
      if (resources_->managed == nullptr)
        check(cudaMallocManaged(&resources_->managed, managed_bytes));
      std::fill_n(resources_->managed, managed_bytes / sizeof(unsigned), 1U);
    }
    if (mended("small_chunks")) capture();
  }

  void capture() {
    cudaStream_t origin = stream_of(0);
    check(cudaStreamBeginCapture(origin, cudaStreamCaptureModeGlobal));
    for (int other = 1; other < run_.streams; ++other) order(origin, stream_of(other));
    for (int chunk = 0; chunk < run_.chunks; ++chunk) issue(chunk);
    for (int other = 1; other < run_.streams; ++other) order(stream_of(other), origin);
    cudaGraph_t graph = nullptr;
    check(cudaStreamEndCapture(origin, &graph));
    check(cudaGraphInstantiate(&graph_, graph));
    check(cudaGraphDestroy(graph));
    check(cudaGraphLaunch(graph_, origin));  // the first launch also uploads it
    check(cudaDeviceSynchronize());
  }

  void order(cudaStream_t first, cudaStream_t second) const {
    check(cudaEventRecord(resources_->event, first));
    check(cudaStreamWaitEvent(second, resources_->event));
  }

  void read_input() const { std::this_thread::sleep_for(std::chrono::microseconds(run_.delay_us)); }

  void prepare_on_other_threads() {
    for (int chunk = 0; chunk < run_.chunks; ++chunk)
      inputs_.push_back(std::async(std::launch::async, [this] { read_input(); }));
  }

  void wait_for_input(int chunk) {
    if (run_.cause == "host_work") nvtxRangePushA("read input");
    if (run_.fixed) {
      inputs_.at(chunk).get();
    } else {
      read_input();
    }
    if (run_.cause == "host_work") nvtxRangePop();
  }

  void issue(int chunk) {
    cudaStream_t stream = stream_of(chunk);
    const std::size_t up = run_.upload_bytes / run_.chunks;
    const std::size_t down = run_.download_bytes / run_.chunks;
    std::byte* host = planted("pageable_copy") ? resources_->pageable.data() : resources_->pinned;
    std::byte* device = resources_->device + (chunk * std::max(up, down));

    if (run_.cause == "idle_gaps" || run_.cause == "host_work") wait_for_input(chunk);
    if (planted("slow_call")) check(cudaMallocHost(&allocated_.emplace_back(), up));
    if (planted("held_on_device")) {
      const cudaHostFn_t callback = [](void* delay) { stay_busy(*static_cast<int*>(delay)); };
      check(cudaLaunchHostFunc(stream, callback, &run_.delay_us));
    }
    if (run_.cause == "page_faults") {
      launch_on_managed(chunk, up, stream);
    } else {
      copy(device, host + (chunk * up), up, cudaMemcpyHostToDevice, stream);
      if (planted("stage_waits")) check(cudaStreamSynchronize(stream));
      launch(nullptr, 0, planted("null_stream") ? nullptr : stream);
      if (planted("stage_waits")) check(cudaStreamSynchronize(stream));
    }
    copy(host + most_bytes + (chunk * down), device, down, cudaMemcpyDeviceToHost, stream);
    if (planted("blocking_call")) check(cudaFree(temporaries_.at(chunk)));
    if (planted("waiting")) check(cudaStreamSynchronize(stream));
    if (planted("polling")) poll(stream);
  }

  void copy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind direction,
            cudaStream_t stream) const {
    if (bytes == 0) return;
    check(planted("synchronous_copy") ? cudaMemcpy(to, from, bytes, direction)
                                      : cudaMemcpyAsync(to, from, bytes, direction, stream));
  }

  void launch_on_managed(int chunk, std::size_t bytes, cudaStream_t stream) const {
    const std::size_t count = bytes / sizeof(unsigned);
    unsigned* words = resources_->managed + (chunk * count);
    if (run_.fixed) {
#if CUDART_VERSION >= 13000
      cudaMemLocation first_gpu{};
      first_gpu.type = cudaMemLocationTypeDevice;
      check(cudaMemPrefetchAsync(words, bytes, first_gpu, 0, stream));
#else
      check(cudaMemPrefetchAsync(words, bytes, 0, stream));
#endif
    }
    launch(words, count, stream);
  }

  void launch(unsigned* words, std::size_t count, cudaStream_t stream) const {
    const int blocks = run_.small_kernels ? 1 : resources_->blocks_that_fill;
    const std::uint64_t each_ns =
        std::uint64_t{1000} * run_.kernel_us / run_.chunks / run_.kernels_per_chunk;
    for (int kernel = 0; kernel < run_.kernels_per_chunk; ++kernel) {
      work<<<blocks, block_threads, 0, stream>>>(words, count, each_ns);
      check(cudaGetLastError());
    }
  }

  Run run_;
  Resources* resources_;
  cudaGraphExec_t graph_ = nullptr;
  std::vector<void*> temporaries_;
  std::vector<void*> allocated_;
  std::vector<std::future<void>> inputs_;
};

Run parse(const std::string& words) {
  Run run;
  std::istringstream fields(words);
  fields >> run.range >> run.cause >> run.fixed >> run.upload_bytes >> run.download_bytes >>
      run.kernel_us >> run.chunks >> run.streams >> run.kernels_per_chunk >> run.small_kernels >>
      run.delay_us;
  const std::size_t limit = run.cause == "page_faults" ? managed_bytes : most_bytes;
  if (!fields || std::max(run.upload_bytes, run.download_bytes) > limit ||
      std::min({run.chunks, run.streams, run.kernels_per_chunk}) < 1 || run.streams > most_streams)
    throw std::invalid_argument("not a run: " + words);
  return run;
}

}  // namespace

int main(int argc, char** argv) try {
  std::vector<Run> runs;
  for (const char* words : std::span(argv, argc).subspan(1)) runs.push_back(parse(words));
  Resources resources;
  for (const Run& run : runs) Pipeline(run, resources).run();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
