#pragma once

#include <optional>
#include <string>
#include <vector>

namespace streamlap {

// What the driver's management library says of the current device. It is loaded at run time, as
// not every toolkit has its header; without it, there is nothing to report.
class Nvml {
 public:
  Nvml();

  [[nodiscard]] std::optional<std::string> driver_version() const;
  // A narrowed link, throttled clocks, other processes: as they are now.
  [[nodiscard]] std::vector<std::string> distortions() const;

 private:
  template <class... Arguments>
  int call(const char* function, Arguments... arguments) const;

  void* library_;
  void* device_ = nullptr;
};

}  // namespace streamlap
