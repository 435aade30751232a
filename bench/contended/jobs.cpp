#include "bench/contended/jobs.hpp"

#include <vector>

#include "bench/pattern.hpp"
#include "kernels/fill_gpu.hpp"
#include "kernels/tone_map/tone_map.hpp"
#include "streamlap/copy.hpp"
#include "streamlap/detail/cuda/device.hpp"
#include "streamlap/detail/support/host.hpp"
#include "streamlap/detail/verify/problem.hpp"
#include "streamlap/pipeline.hpp"

namespace streamlap::bench {
namespace {

class Copy : public Job {
 public:
  Copy(bool is_upload, std::size_t bytes)
      : is_upload_(is_upload),
        storage_(std::make_unique_for_overwrite<std::byte[]>(bytes)),
        host_(storage_.get(), bytes),
        device_(bytes) {
    fill_with_pattern(host_);
    if (!is_upload) copy_plainly(true);
  }

  void run(Method method) override {
    if (method == Method::plain) return copy_plainly(is_upload_);
    if (is_upload_) return upload(device_, host_, stream_.get());
    download(host_, device_, stream_.get());
  }

  void poison() override {
    if (!is_upload_) return parallel_fill(host_, poison_byte);
    fill_async(device_.data(), static_cast<int>(poison_byte), device_.size(), stream_.get());
    stream_.synchronize();
  }

  // A right upload, copied back over its source, leaves that as it was.
  void verify() override {
    if (is_upload_) copy_plainly(false);
    expect_pattern(is_upload_ ? "upload" : "download", host_);
  }

 private:
  void copy_plainly(bool to_device) const {
    if (to_device) {
      copy_async(device_.data(), host_.data(), host_.size(), cudaMemcpyHostToDevice, stream_.get());
    } else {
      copy_async(host_.data(), device_.data(), host_.size(), cudaMemcpyDeviceToHost, stream_.get());
    }
    stream_.synchronize();
  }

  bool is_upload_;
  std::unique_ptr<std::byte[]> storage_;
  std::span<std::byte> host_;
  DeviceBuffer<std::byte> device_;
  Stream stream_{"copies"};
};

// 2 GB/s, which is several times slower than any PCIe link of a recent GPU.
constexpr Microseconds kernel_time_per_pixel(0.002);
constexpr float slow_gain = 1.5F;

void slow_tone_map(const float* light, float* shade, std::size_t pixels, cudaStream_t stream) {
  constexpr int waves = 8;
  kernels::tone_map(light, shade, pixels, slow_gain, stream);
  kernels::fill_gpu(static_cast<double>(pixels) * kernel_time_per_pixel, waves, stream);
}

auto slow_pipeline(std::size_t pixels) {
  return Pipeline(pixels, In<float>("light"), Out<float>("shade"),
                  [](Launch at, Span<const float> light, Span<float> shade) {
                    slow_tone_map(light.data(), shade.data(), light.size(), at.stream);
                  });
}

class KernelBoundRun : public Job {
 public:
  explicit KernelBoundRun(std::size_t pixels)
      : light_(pixels),
        shade_(pixels),
        device_light_(pixels),
        device_shade_(pixels),
        pipeline_(slow_pipeline(pixels)) {
    for (std::size_t pixel = 0; pixel < pixels; ++pixel)
      light_[pixel] = static_cast<float>(5 + (4 * kernels::noise(0, pixel)));
  }

  void run(Method method) override {
    if (method == Method::staged) {
      pipeline_.run(light_, shade_);
      return;
    }
    const std::size_t bytes = light_.size() * sizeof(float);
    copy_async(device_light_.data(), light_.data(), bytes, cudaMemcpyHostToDevice, stream_.get());
    slow_tone_map(device_light_.data(), device_shade_.data(), light_.size(), stream_.get());
    copy_async(shade_.data(), device_shade_.data(), bytes, cudaMemcpyDeviceToHost, stream_.get());
    stream_.synchronize();
  }

  void poison() override { parallel_fill(std::as_writable_bytes(std::span(shade_)), poison_byte); }

  void verify() override {
    const auto shade = [&](std::size_t pixel) {
      return kernels::shade_of(light_[pixel], slow_gain);
    };
    expect_values("shade", std::span(shade_), shade, 1e-6);
  }

 private:
  std::vector<float> light_;
  std::vector<float> shade_;
  DeviceBuffer<float> device_light_;
  DeviceBuffer<float> device_shade_;
  Stream stream_{"plain run"};
  decltype(slow_pipeline(0)) pipeline_;
};

}  // namespace

std::unique_ptr<Job> make_job(JobKind kind, std::size_t bytes) {
  const std::size_t arrays = kind == JobKind::kernel_bound ? 2 : 1;
  require_host_memory(arrays * bytes);
  require_device_memory(arrays * bytes);
  if (kind != JobKind::kernel_bound) return std::make_unique<Copy>(kind == JobKind::upload, bytes);
  return std::make_unique<KernelBoundRun>(std::max<std::size_t>(1, bytes / sizeof(float)));
}

}  // namespace streamlap::bench
