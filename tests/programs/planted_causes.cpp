#include <algorithm>
#include <array>
#include <iostream>
#include <string_view>
#include <thread>
#include <vector>

#include <nvtx3/nvToolsExt.h>

#include "streamlap/cuda.hpp"
#include "streamlap/detail/cuda/device.hpp"
#include "streamlap/detail/cuda/kernels.hpp"

// A textbook pipeline with one of `streamlap trace`'s causes planted in it, or none.
namespace {

using namespace streamlap;

constexpr std::size_t total_bytes = std::size_t{128} << 20U;
constexpr Microseconds total_kernel_time{1600};
constexpr std::array<std::string_view, 9> causes{
    "healthy",       "single_stream", "pageable_copy", "synchronous_copy", "null_stream",
    "blocking_call", "small_chunks",  "few_chunks",    "idle_gaps"};

class Pipeline {
 public:
  explicit Pipeline(std::string_view cause) : cause_(cause) {
    while (streams_.size() < (cause == "single_stream" ? 1U : 4U))
      streams_.emplace_back("chunks", cudaStreamDefault);
    if (cause == "few_chunks") chunks_ = 2;
    if (cause == "small_chunks") chunks_ = 400;
    chunk_bytes_ = cause == "small_chunks" ? 4096 : total_bytes / chunks_;
  }

  void run(const char* range_name) {
    std::vector<DeviceBuffer<std::byte>> temporaries;
    while (cause_ == "blocking_call" && temporaries.size() < chunks_) temporaries.emplace_back(256);
    nvtxRangePushA(range_name);
    for (std::size_t chunk = 0; chunk < chunks_; ++chunk) {
      issue(chunk);
      if (!temporaries.empty()) temporaries.pop_back();
      if (cause_ == "idle_gaps") std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    synchronize_device();
    nvtxRangePop();
  }

 private:
  void issue(std::size_t chunk) {
    cudaStream_t stream = streams_[chunk % streams_.size()].get();
    std::byte* host =
        (cause_ == "pageable_copy" ? pageable_.data() : pinned_.data()) + (chunk * chunk_bytes_);
    std::byte* device = device_.data() + (chunk * chunk_bytes_);
    const auto copy = [&](void* to, const void* from, std::size_t bytes, cudaMemcpyKind direction) {
      if (cause_ != "synchronous_copy") return copy_async(to, from, bytes, direction, stream);
      check(cudaMemcpy(to, from, bytes, direction), "cudaMemcpy");
    };
    copy(device, host, chunk_bytes_, cudaMemcpyHostToDevice);
    spin(total_kernel_time * chunk_bytes_ / total_bytes,
         cause_ == "null_stream" ? nullptr : stream);
    copy(host, device, chunk_bytes_ / 2, cudaMemcpyDeviceToHost);
  }

  std::string_view cause_;
  std::size_t chunks_ = 16;
  std::size_t chunk_bytes_ = 0;
  std::vector<Stream> streams_;
  PinnedBuffer<std::byte> pinned_{total_bytes};
  std::vector<std::byte> pageable_ = std::vector<std::byte>(total_bytes);
  DeviceBuffer<std::byte> device_{total_bytes};
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2 || std::ranges::count(causes, argv[1]) == 0)
    throw std::invalid_argument("name one cause, or healthy");
  Pipeline pipeline(argv[1]);
  pipeline.run("warm-up");
  pipeline.run("pipeline");
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
