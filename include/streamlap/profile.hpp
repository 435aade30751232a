#pragma once

#include <cstddef>
#include <filesystem>
#include <string>

namespace streamlap {

inline constexpr double bytes_per_us_in_gbps = 1e3;

inline double transfer_us(std::size_t bytes, double gbps) {
  return static_cast<double>(bytes) / (gbps * bytes_per_us_in_gbps);
}

// What the model knows of a machine.
struct MachineProfile {
  std::string gpu;
  int copy_engines = 0;

  // Each direction alone, and while the other runs too.
  double h2d_gbps = 0;
  double d2h_gbps = 0;
  double duplex_h2d_gbps = 0;
  double duplex_d2h_gbps = 0;
  // A kernel on mapped memory. In duplex, the rate of each direction.
  double mapped_h2d_gbps = 0;
  double mapped_d2h_gbps = 0;
  double mapped_duplex_gbps = 0;

  // The host's time in one call.
  double copy_call_us = 0;
  double launch_call_us = 0;
  double event_call_us = 0;
  // An engine's time for an operation of no size.
  double copy_us = 0;
  double launch_us = 0;
  // From one engine's last operation to the next engine's: in a stream, and through an event.
  double handoff_us = 0;
  double event_us = 0;
  // From the first call to the GPU, and from the GPU back to a waiting host.
  double round_trip_us = 0;

  // A file may lack the rest, and they are then 0.

  // What a copy engine loses when its next copy is another stream's.
  double switch_us = 0;
  // The host's further time for a run of uploads of a few KiB, for each such upload in a batch, and
  // for each call in a plan of 32 streams.
  double small_upload_us = 0;
  double small_batch_us = 0;
  double many_streams_us = 0;
  // Each direction while a kernel downloads at full speed, and an engine or a kernel uploads. With
  // 0, the other duplex rates stand in.
  double mixed_h2d_gbps = 0;
  double mixed_d2h_gbps = 0;
  double movers_h2d_gbps = 0;
  double movers_d2h_gbps = 0;
  // Both directions together, while a kernel downloads evenly at 0.6 of its speed.
  double paced_total_gbps = 0;
  // The same while a copy engine uploads. With 0, the figure above stands in.
  double mixed_total_gbps = 0;
  // The further time for a copy that starts while the other direction is busy, and for each array
  // that a kernel moves.
  double duplex_copy_us = 0;
  double move_us = 0;
};

std::string to_json(const MachineProfile& profile);

// These throw `UsageError`, naming the cause.
MachineProfile parse_profile(const std::string& json);
MachineProfile read_profile(const std::filesystem::path& file);

}  // namespace streamlap
