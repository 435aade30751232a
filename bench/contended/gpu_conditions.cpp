#include <algorithm>
#include <cmath>

#include <dlfcn.h>
#include <fmt/format.h>
#include <library_types.h>

#include "bench/contended/conditions.hpp"
#include "kernels/fill_gpu.hpp"
#include "streamlap/detail/cuda/device.hpp"
#include "streamlap/errors.hpp"

namespace streamlap::bench {
namespace {

constexpr Microseconds batch_length = std::chrono::milliseconds(20);
// Well within what a stream can queue before a launch blocks.
constexpr double max_batch_launches = 256;

// A turn enqueues a batch of launches on another stream, and runs the job until they have ended.
class BesideKernels : public Condition {
 public:
  using Enqueue = std::function<void(cudaStream_t)>;

  explicit BesideKernels(Enqueue enqueue) : enqueue_(std::move(enqueue)) {
    enqueue_batch();  // loads the kernel
    enqueue_batch();
    const double fitting = std::ceil(batch_length / elapsed(start_, stop_));
    launches_ = static_cast<int>(std::clamp(fitting, 1.0, max_batch_launches));
  }
  ~BesideKernels() override { cudaStreamSynchronize(stream_.get()); }

  Turn take_turn(Job& job, Method method) override {
    enqueue_batch();
    const Microseconds run = repeat(job, method, [&] { return batch_has_ended(); });
    return {run, elapsed(start_, stop_)};
  }

  std::optional<Microseconds> gpu_load_alone() override {
    enqueue_batch();
    return elapsed(start_, stop_);
  }

 private:
  void enqueue_batch() const {
    start_.record(stream_.get());
    for (int launch = 0; launch < launches_; ++launch) enqueue_(stream_.get());
    stop_.record(stream_.get());
  }

  [[nodiscard]] bool batch_has_ended() const { return has_completed(stop_.get()); }

  Stream stream_{"other work"};
  TimedEvent start_;
  TimedEvent stop_;
  Enqueue enqueue_;
  int launches_ = 1;
};

// cuBLAS is loaded at run time, so that the suite builds and starts without it.
void* cublas_function(const char* name) {
  static void* const library = [] {
    const std::string file = fmt::format("libcublas.so.{}", CUDART_VERSION / 1000);
    if (void* found = dlopen(file.c_str(), RTLD_LAZY)) return found;
    return dlopen((STREAMLAP_TOOLKIT_LIBRARIES "/" + file).c_str(), RTLD_LAZY);
  }();
  void* function = library == nullptr ? nullptr : dlsym(library, name);
  if (function == nullptr) throw Unsupported("needs cuBLAS");
  return function;
}

// The arguments must have exactly the types of cublas_api.h, with `int` for an enumeration.
template <class... Arguments>
void call_cublas(const char* name, Arguments... arguments) {
  const int status = reinterpret_cast<int (*)(Arguments...)>(cublas_function(name))(arguments...);
  if (status != 0) throw Unsupported(fmt::format("{} gave the status {}", name, status));
}

// Of square bfloat16 matrices, as in a large model's layers.
class MatrixProduct {
 public:
  MatrixProduct() {
    void* handle = nullptr;
    const auto destroy = reinterpret_cast<int (*)(void*)>(cublas_function("cublasDestroy_v2"));
    call_cublas("cublasCreate_v2", &handle);
    handle_ = std::shared_ptr<void>(handle, destroy);
    // Equal values draw little power, so the clocks do not change from one batch to the next.
    fill_async(matrices_.data(), 0x3C, matrices_.size(), nullptr);
    synchronize_device();
  }

  void enqueue(cudaStream_t stream) const {
    constexpr int as_stored = 0;     // CUBLAS_OP_N
    constexpr int transposed = 1;    // CUBLAS_OP_T
    constexpr int compute_32f = 68;  // CUBLAS_COMPUTE_32F
    constexpr int any_kernel = -1;   // CUBLAS_GEMM_DEFAULT
    const float one = 1;
    const float zero = 0;
    std::byte* first = matrices_.data();
    call_cublas("cublasSetStream_v2", handle_.get(), stream);
    call_cublas("cublasGemmEx", handle_.get(), transposed, as_stored, side, side, side, &one,  //
                first, CUDA_R_16BF, side,                                                      //
                first + matrix_bytes, CUDA_R_16BF, side, &zero,                                //
                first + (2 * matrix_bytes), CUDA_R_16BF, side, compute_32f, any_kernel);
  }

 private:
  static constexpr int side = 8192;
  static constexpr std::size_t matrix_bytes = std::size_t{2} * side * side;

  DeviceBuffer<std::byte> matrices_{3 * matrix_bytes};
  std::shared_ptr<void> handle_;
};

}  // namespace

std::unique_ptr<Condition> full_gpu() {
  return std::make_unique<BesideKernels>(
      [](cudaStream_t stream) { kernels::fill_gpu(std::chrono::milliseconds(1), 1, stream); });
}

std::unique_ptr<Condition> matrix_products() {
  return std::make_unique<BesideKernels>([product = std::make_shared<MatrixProduct>()](
                                             cudaStream_t stream) { product->enqueue(stream); });
}

}  // namespace streamlap::bench
