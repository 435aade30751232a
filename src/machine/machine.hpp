#pragma once

#include <optional>
#include <string>
#include <vector>

#include "streamlap/detail/verify/verified_digests.hpp"
#include "streamlap/errors.hpp"
#include "streamlap/profile.hpp"

namespace streamlap {

// Where and when a run was made. What is unknown is empty.
struct RunInfo {
  std::string run_id;
  std::string started;
  std::string host;
  std::string gpu;
  std::string driver;
  std::string cuda;
  std::string commit;
  std::string gpu_uuid;
  std::string pci_address;
  std::optional<int> gpu_numa_node;
  std::optional<int> link_generation;
  std::optional<int> link_width;
};

// All that running and reporting need to know of the GPU, so that they can be tested without one.
class Machine {
 public:
  virtual ~Machine() = default;

  // Fills in the GPU, driver and toolkit. Throws `NoGpu`, or `UsageError` for an unknown device.
  virtual void open(RunInfo& run) = 0;
  // What distorts a measurement taken now.
  virtual std::vector<std::string> distortions() = 0;
  // False once a fault has destroyed the context.
  virtual bool usable() = 0;
  virtual std::string calibration_json() = 0;

  // Of the open case, from earlier processes of the same build. Only `--take-turns` uses them.
  VerifiedDigests& verified() { return verified_; }
  // Empty until the machine is calibrated. One that is put here spares it the calibration.
  std::optional<MachineProfile>& known_profile() { return known_profile_; }

 private:
  VerifiedDigests verified_;
  std::optional<MachineProfile> known_profile_;
};

// Opens the machine, and describes a run that begins now.
RunInfo start_run(Machine& machine, const std::string& commit);

}  // namespace streamlap
