#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

#include "streamlap/spec.hpp"

namespace streamlap {

enum class Space : std::uint8_t { host, device, staging };

// Bytes of one of the caller's arrays, or of one device's arena or its pinned staging twin.
struct Range {
  Space space = Space::host;
  std::size_t buffer = 0;  // the array or the device
  std::size_t begin = 0;
  std::size_t bytes = 0;

  [[nodiscard]] std::size_t end() const { return begin + bytes; }
  bool operator==(const Range&) const = default;
};

struct Transfer {
  Range from;
  Range to;
};

// A stream, or a host worker. Worker 0 is the calling thread.
struct Lane {
  bool on_host = false;
  std::size_t index = 0;

  static Lane stream(std::size_t index) { return {false, index}; }
  static Lane worker(std::size_t index) { return {true, index}; }
  bool operator==(const Lane&) const = default;
};

enum class StepKind : std::uint8_t {
  upload,
  compute,
  download,
  host_copy,
  register_memory,
  unregister_memory,
  record,
  wait,
};

struct Step {
  StepKind kind = StepKind::compute;
  Lane lane;
  std::size_t chunk = 0;
  std::vector<Transfer> transfers;
  // What a compute step sees of each array, halo included, and then its scratch; or the ranges to
  // register.
  std::vector<Range> views;
  std::size_t event = 0;
};

struct Plan {
  Shape shape;
  PlanSpec spec;  // as built: a small problem or a memory limit changes what was asked for
  std::vector<Piece> chunks;
  std::vector<Step> steps;  // in the order of issue
  std::size_t streams = 0;  // over all devices
  std::size_t workers = 1;
  std::size_t events = 0;
  std::size_t arena_bytes = 0;  // on each device

  [[nodiscard]] std::size_t device_of(Lane stream) const { return stream.index % spec.devices; }
  [[nodiscard]] std::size_t issuer_of(Lane lane) const { return lane.index % workers; }
  [[nodiscard]] std::size_t lanes() const { return streams + workers; }
  [[nodiscard]] std::size_t number_of(Lane lane) const {
    return lane.index + (lane.on_host ? streams : 0);
  }
};

// The part of an array in the caller's memory that a chunk reads or writes, halo included.
Range host_range(const Plan& plan, std::size_t chunk, std::size_t array);
// How many of those bytes lie before the chunk's own first item.
std::size_t leading_halo_bytes(const Array& array, Piece piece);

// Whether a step's transfers go to the driver as one `cudaMemcpyBatchAsync`. The textbook
// schedules keep the textbook's call, and a batch cannot be captured.
bool batches_copies(const Plan& plan);

// The streams that nothing else waits for at their end. When these are done, all are.
std::vector<std::size_t> tail_streams(const Plan& plan);

// Such as "upload 3".
std::string describe(const Step& step);

// Throws `Unsupported` if the spec does not suit the workload, or if no chunk fits the memory
// limit.
Plan make_plan(const Shape& shape, const PlanSpec& spec);

struct PlanError : std::logic_error {
  using std::logic_error::logic_error;
};

// Proves from lane order and events alone that every read follows its producer and finds the right
// bytes, that conflicting accesses are ordered, and that each output is produced once. Throws
// `PlanError`, naming the steps at fault.
void check_plan(const Plan& plan);

}  // namespace streamlap
