#pragma once

#include <optional>
#include <string>
#include <vector>

#include "streamlap/detail/machine/machine.hpp"

namespace streamlap {

// What the driver's management library and the PCI bus say of the current device. The library is
// loaded at run time, as not every toolkit has its header; without it, there is less to report.
class Nvml {
 public:
  Nvml();

  [[nodiscard]] std::optional<std::string> driver_version() const;
  // Fills in which card this is, where it sits and its link. An idle card lowers its link's
  // generation, so call this just after a kernel has run.
  void identify(RunInfo& run) const;
  // A narrowed link, throttled clocks, other processes: as they are now.
  [[nodiscard]] std::vector<std::string> distortions() const;

 private:
  template <class... Arguments>
  int call(const char* function, Arguments... arguments) const;

  [[nodiscard]] std::optional<int> number(const char* function) const;
  [[nodiscard]] unsigned count_processes(const char* function) const;

  void* library_;
  void* device_ = nullptr;
  std::string pci_address_;
  unsigned card_lanes_ = 0;
};

}  // namespace streamlap
