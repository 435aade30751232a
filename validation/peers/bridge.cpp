#include <exception>
#include <string>

#include "bench/workloads/pixel_loss.hpp"
#include "streamlap/detail/cuda/device.hpp"
#include "streamlap/detail/timing/cold_timer.hpp"

// What the peer comparison loads through ctypes: the suite's own timer, inputs and loss kernels.
// Each function returns null, or the text of its failure.
namespace {

using namespace streamlap;
using namespace streamlap::bench;

const char* guarded(auto&& work) noexcept try {
  work();
  return nullptr;
} catch (const std::exception& error) {
  static std::string message;
  message = error.what();
  return message.c_str();
}

std::unique_ptr<VerifiedWorkload> make_loss(int variant, bool in_double,
                                            const kernels::LossInputs& inputs) {
  if (in_double)
    return std::make_unique<PixelLoss<double>>(static_cast<LossVariant>(variant), inputs);
  return std::make_unique<PixelLoss<float>>(static_cast<LossVariant>(variant), inputs);
}

}  // namespace

extern "C" {

// `enqueue` has run before. `gated` comes back false if it kept making the host wait.
const char* streamlap_time_cold(cudaStream_t stream, void (*enqueue)(), double* microseconds,
                                bool* gated) {
  return guarded([&] {
    static const ColdTimer timer;
    Gate gate;
    *microseconds = gate.time(stream, enqueue, [&] { timer.empty_cache(stream); }).count();
    *gated = !gate.stays_open();
  });
}

// Into host memory.
const char* streamlap_loss_inputs(const kernels::LossInputs* inputs, bool in_double,
                                  std::byte* features, std::byte* mask) {
  return guarded([&] {
    const auto loss = make_loss(0, in_double, *inputs);
    const Shape shape = loss->shape();
    loss->fill({std::span(features, host_bytes(shape, shape.arrays[0])),
                std::span(mask, host_bytes(shape, shape.arrays[1]))});
  });
}

// `arrays` are the features, mask, losses and gradient, in device memory.
const char* streamlap_loss(const kernels::LossInputs* inputs, bool in_double, int variant,
                           void* const* arrays) {
  return guarded([&] {
    const auto loss = make_loss(variant, in_double, *inputs);
    const Shape shape = loss->shape();
    const DeviceBuffer<std::byte> scratch(shape.scratch_per_chunk +
                                          (shape.items * shape.scratch_per_item));
    synchronize_device();
    loss->launch(
        {0, shape.items, shape.items, {arrays, arrays + shape.arrays.size()}, scratch.data()},
        nullptr);
    synchronize_device();
  });
}
}
