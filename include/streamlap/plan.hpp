#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

#include "streamlap/spec.hpp"

// A plan is plain data: `check_plan` proves it, the model predicts it, and `Executor` runs it.
namespace streamlap {

enum class Space : std::uint8_t { host, device };

// Bytes of one of the caller's arrays (not counting gaps between rows), or of one device's arena.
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

// A stream, or the thread that issues the plan.
struct Lane {
  bool on_host = false;
  std::size_t index = 0;

  static Lane stream(std::size_t index) { return {false, index}; }
  static Lane host() { return {true, 0}; }
  bool operator==(const Lane&) const = default;
};

enum class StepKind : std::uint8_t {
  upload,
  compute,
  download,
  register_memory,
  unregister_memory,
  record,
  wait,
  collect,  // the host fetches what a chunk produced of the packed arrays
};

// What moves a step's bytes across PCIe, between the device and pinned memory or a staging slot.
enum class Mover : std::uint8_t {
  usual,   // a `cudaMemcpyAsync` for each transfer
  batch,   // one `cudaMemcpyBatchAsync`, where the driver has it
  kernel,  // which needs the host's side pinned or staged
};

// One call. A lane takes its steps in order.
struct Step {
  StepKind kind = StepKind::compute;
  Lane lane;
  std::size_t chunk = 0;
  std::vector<Transfer> transfers;
  // What a compute step sees of each array, halo included, and then its scratch; or the ranges to
  // register; or the packed arrays to collect.
  std::vector<Range> views;
  std::size_t event = 0;
  Mover mover = Mover::usual;
  double gbps = 0;  // the pace of a kernel that moves; 0 for full speed
};

// Every step of one run. Get one from `make_plan` or `tune`; give one of your own to `check_plan`.
struct Plan {
  Shape shape;
  PlanSpec spec;  // as built: a small problem or a memory limit changes what was asked for
  std::vector<Piece> chunks;
  std::vector<Step> steps;  // in the order of issue
  std::size_t streams = 0;  // over all devices
  std::size_t events = 0;
  std::size_t arena_bytes = 0;  // on each device
  Places places;
  Piece window;  // the items that the chunks cover, unless that is all of them

  [[nodiscard]] Piece covered() const { return window.count == 0 ? Piece{0, shape.items} : window; }
  // Never `usual`. Partial arrays are the executor's own, and pinned.
  [[nodiscard]] Place place_of(std::size_t array) const;
  [[nodiscard]] std::size_t device_of(Lane stream) const { return stream.index % spec.devices; }
  [[nodiscard]] std::size_t lanes() const { return streams + 1; }
  [[nodiscard]] std::size_t number_of(Lane lane) const {
    return lane.on_host ? streams : lane.index;
  }
};

// On the device, a chunk's part of a packed array follows this many bytes, which begin with the
// number of values produced.
inline constexpr std::size_t packed_header_bytes = 256;

// The part of an array in the caller's memory that a chunk reads or writes, halo included.
Range host_range(const Plan& plan, std::size_t chunk, std::size_t array);
// How many of those bytes lie before the chunk's own first item.
std::size_t leading_halo_bytes(const Array& array, Piece piece);

std::size_t scratch_bytes(const Shape& shape, Piece piece);

// Whether the array passes through the staging ring.
bool is_staged(const Plan& plan, std::size_t array);

// The streams that nothing else waits for at their end. When these are done, all are.
std::vector<std::size_t> tail_streams(const Plan& plan);

// Such as "upload 3".
std::string describe(const Step& step);

// Throws `Unsupported` if the spec does not suit the workload, or if no chunk fits the memory
// limit. A `window` that has items makes it a plan for those alone.
Plan make_plan(const Shape& shape, const PlanSpec& spec, const Places& places = {},
               Piece window = {});

// A plan could race, or would not produce its results.
struct PlanError : std::logic_error {
  using std::logic_error::logic_error;
};

// Proves from lane order and events alone that every read follows its producer and finds the right
// bytes, that conflicting accesses are ordered, and that each output is produced once. Throws
// `PlanError`, naming the steps at fault.
void check_plan(const Plan& plan);

}  // namespace streamlap
