#include "streamlap/detail/machine/nvml.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>
#include <fstream>

#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "streamlap/detail/cuda/device.hpp"
#include "streamlap/detail/machine/distortions.hpp"

namespace streamlap {
namespace {

constexpr int nvml_success = 0;
constexpr int nvml_insufficient_size = 7;
constexpr int nvml_absent = -1;
using Text = std::array<char, 96>;

// The kernel writes -1 for what it does not know.
std::optional<int> pci_attribute(const std::string& address, const char* attribute) {
  int value = -1;
  std::ifstream(fmt::format("/sys/bus/pci/devices/{}/{}", address, attribute)) >> value;
  return value < 0 ? std::nullopt : std::optional(value);
}

// As nvidia-smi spells it.
std::string uuid_text(const cudaUUID_t& uuid) {
  const auto bytes = std::bit_cast<std::array<unsigned char, sizeof(uuid)>>(uuid);
  std::string digits = fmt::format("{:02x}", fmt::join(bytes, ""));
  for (const std::size_t dash : {8, 13, 18, 23}) digits.insert(dash, 1, '-');
  return "GPU-" + digits;
}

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
  pci_address_ = bus.data();
  std::ranges::transform(pci_address_, pci_address_.begin(),
                         [](unsigned char letter) { return std::tolower(letter); });
  card_lanes_ = pci_attribute(pci_address_, "max_link_width").value_or(0);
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

std::optional<int> Nvml::number(const char* function) const {
  unsigned value = 0;
  if (device_ == nullptr || call(function, device_, &value) != nvml_success || value == 0)
    return std::nullopt;
  return value;
}

unsigned Nvml::count_processes(const char* function) const {
  // Asked with no room for the list, it answers with the count.
  unsigned count = 0;
  const int status = call(function, device_, &count, static_cast<void*>(nullptr));
  return status == nvml_insufficient_size ? count : 0;
}

void Nvml::identify(RunInfo& run) const {
  run.gpu_uuid = uuid_text(device_properties().uuid);
  run.pci_address = pci_address_;
  run.gpu_numa_node = pci_attribute(pci_address_, "numa_node");
  run.link_generation = number("nvmlDeviceGetCurrPcieLinkGeneration");
  run.link_width = number("nvmlDeviceGetCurrPcieLinkWidth");
}

std::vector<std::string> Nvml::distortions() const {
  if (device_ == nullptr) return {};
  DeviceState state;
  state.link_width = number("nvmlDeviceGetCurrPcieLinkWidth").value_or(0);
  state.widest_link = number("nvmlDeviceGetMaxPcieLinkWidth").value_or(0);
  state.card_lanes = card_lanes_;
  call("nvmlDeviceGetCurrentClocksThrottleReasons", device_, &state.throttle_reasons);
  state.processes = count_processes("nvmlDeviceGetComputeRunningProcesses_v3");
  state.graphics_processes = count_processes("nvmlDeviceGetGraphicsRunningProcesses_v3");
  return device_distortions(state);
}

}  // namespace streamlap
