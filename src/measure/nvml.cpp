#include "streamlap/detail/measure/nvml.hpp"

#include <array>

#include <dlfcn.h>

#include "streamlap/detail/cuda/device.hpp"
#include "streamlap/detail/measure/distortions.hpp"

namespace streamlap {
namespace {

constexpr int nvml_success = 0;
constexpr int nvml_insufficient_size = 7;
constexpr int nvml_absent = -1;
using Text = std::array<char, 96>;

}  // namespace

template <class... Arguments>
int Nvml::call(const char* function, Arguments... arguments) const {
  void* address = library_ == nullptr ? nullptr : dlsym(library_, function);
  return address == nullptr ? nvml_absent
                            : reinterpret_cast<int (*)(Arguments...)>(address)(arguments...);
}

Nvml::Nvml() : library_(dlopen("libnvidia-ml.so.1", RTLD_NOW)) {
  // By bus address, since the two libraries number devices differently.
  Text bus{};
  check(cudaDeviceGetPCIBusId(bus.data(), bus.size(), current_device()), "cudaDeviceGetPCIBusId");
  if (call("nvmlInit_v2") == nvml_success)
    call("nvmlDeviceGetHandleByPciBusId_v2", bus.data(), &device_);
}

std::optional<std::string> Nvml::driver_version() const {
  Text version{};
  if (call("nvmlSystemGetDriverVersion", version.data(), unsigned{version.size()}) !=
      nvml_success) {
    return std::nullopt;
  }
  return version.data();
}

std::vector<std::string> Nvml::distortions() const {
  if (device_ == nullptr) return {};
  DeviceState state;
  call("nvmlDeviceGetCurrPcieLinkWidth", device_, &state.link_width);
  call("nvmlDeviceGetMaxPcieLinkWidth", device_, &state.widest_link);
  call("nvmlDeviceGetCurrentClocksThrottleReasons", device_, &state.throttle_reasons);
  // Asked with no room for the list, it answers with the count.
  unsigned processes = 0;
  if (call("nvmlDeviceGetComputeRunningProcesses_v3", device_, &processes,
           static_cast<void*>(nullptr)) == nvml_insufficient_size) {
    state.processes = processes;
  }
  return device_distortions(state);
}

}  // namespace streamlap
