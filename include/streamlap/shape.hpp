#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <ranges>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "streamlap/view.hpp"

// What a workload declares of its arrays, and the caller's memory that answers to it.
namespace streamlap {

enum class Role : std::uint8_t {
  in,
  out,
  in_out,
  shared,   // read whole by every chunk
  partial,  // a result for each chunk, which `finish` combines
  carried,  // uploaded once, then advanced by one chunk after the other
  packed,   // an output of which each chunk fills only a part; the parts arrive end to end
  state,    // carried, and downloaded after the last chunk
};

// What an array's bytes are, where results are compared within a tolerance.
enum class Number : std::uint8_t { exact, float16, bfloat16, float32, float64 };

// The declaration of one array. Its name appears in errors.
struct Array {
  std::string name;
  Role role = Role::in;
  // Of one item. Of the whole array if it is shared, carried or state, and of one chunk's if
  // partial. If it is packed, the most that one item can produce.
  std::size_t bytes = 0;
  // Items that a chunk reads on each side of its own.
  std::size_t halo = 0;
  // The caller's items may have gaps between them, so the launch has to use `Chunk::pitches`.
  bool pitched = false;
  Number number = Number::exact;
  // The bytes of one value. A launch counts a packed array's values.
  std::size_t value_bytes = 1;
  // Of a partial array that a `Pipeline` reduces: folds the next chunk's result into the total.
  void (*combine)(std::byte* total, const std::byte* next, std::size_t bytes) = nullptr;

  bool operator==(const Array&) const = default;
};

// All that a schedule knows of a workload. Chunks are runs of whole items.
struct Shape {
  std::size_t items = 0;
  std::vector<Array> arrays;
  std::size_t scratch_per_item = 0;
  std::size_t scratch_per_chunk = 0;
  // Such a launch is timed without a gate and never captured into a graph.
  bool waits_on_host = false;
  // Whether the launch may be given mapped host memory.
  bool mappable = true;
  // Lets the tuner choose a graph. The launch must then enqueue the same work with the same
  // arguments in every run, since a graph replays the first.
  bool replayable = false;
  // Chunks hold whole batches of this many items. Only the last batch may be shorter.
  std::size_t batch = 1;

  bool operator==(const Shape&) const = default;
};

// These two speak of arrays whose length is known beforehand, which leaves out the packed ones.
inline bool goes_up(Role role) {
  return role != Role::out && role != Role::partial && role != Role::packed;
}
inline bool comes_down(Role role) {
  return role == Role::out || role == Role::in_out || role == Role::partial || role == Role::state;
}
inline bool is_written(Role role) { return comes_down(role) || role == Role::packed; }
inline bool is_partitioned(Role role) {
  return role == Role::in || role == Role::out || role == Role::in_out;
}
inline bool is_carried(Role role) { return role == Role::carried || role == Role::state; }
inline bool stays_resident(Role role) { return role == Role::shared || is_carried(role); }

bool has_role(const Shape& shape, Role role);
bool carries_state(const Shape& shape);
std::size_t host_bytes(const Shape& shape, const Array& array, std::size_t chunks = 1);

// The problem's own bytes, without the halos that chunks repeat.
std::size_t bytes_up(const Shape& shape);
std::size_t bytes_down(const Shape& shape);
// What a chunk needs on the device for each of its items; at least 1.
std::size_t bytes_per_item(const Shape& shape);
inline std::size_t batches_in(const Shape& shape, std::size_t items) {
  return (items + shape.batch - 1) / shape.batch;
}
inline std::size_t traffic_of(const Shape& shape) { return bytes_up(shape) + bytes_down(shape); }

// Throws `std::invalid_argument`, naming the array at fault.
void validate(const Shape& shape);

struct ViewLayout;

// Refers to one of the caller's arrays, which has to outlive it. Any contiguous container converts
// to it, and so does a view of view.hpp. The memory may be pageable, pinned, managed or on the
// device.
class HostArray {
 public:
  HostArray() = default;
  // Throws `std::invalid_argument` if the view contradicts itself.
  HostArray(const HostView& view);  // NOLINT(*-explicit-*)
  HostArray(std::byte* first, ViewLayout layout);

  template <std::ranges::contiguous_range Values>
    requires std::ranges::borrowed_range<Values>
  HostArray(Values&& values)  // NOLINT(*-explicit-*, *-std-forward): a view, written as {x, y}
      : data_(static_cast<std::byte*>(
            const_cast<void*>(static_cast<const void*>(std::ranges::data(values))))),
        bytes_(std::ranges::size(values) * sizeof(std::ranges::range_value_t<Values>)),
        writable_(
            !std::is_const_v<std::remove_reference_t<std::ranges::range_reference_t<Values>>>) {}

  // `count` rows of `width` values, which begin `pitch` bytes apart. Throws
  // `std::invalid_argument` if they would overlap.
  template <class T>
  static HostArray rows(T* first, std::size_t count, std::size_t width, std::size_t pitch) {
    return HostArray(std::span(first, count * width)).with_pitch(width * sizeof(T), pitch);
  }

  [[nodiscard]] std::byte* data() const { return data_; }
  // As the device has them, without gaps.
  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  [[nodiscard]] bool writable() const { return writable_; }

  [[nodiscard]] bool is_contiguous() const { return !layout_ && pitch_ == 0; }
  // Null unless only staging can read it. `at`, `extent`, `moved_to` and `as` are then not for it.
  [[nodiscard]] const ViewLayout* layout() const { return layout_.get(); }
  // The bytes of that layout before its own.
  [[nodiscard]] std::size_t skipped() const { return skipped_; }
  // An array without a layout, in which all its values lie.
  [[nodiscard]] HostArray hull() const;
  // Whether their bytes lie in the same places, as far as both go.
  [[nodiscard]] bool has_places_of(const HostArray& other) const;

  // Both are 0 unless there are gaps between rows.
  [[nodiscard]] std::size_t row_bytes() const { return row_bytes_; }
  [[nodiscard]] std::size_t pitch() const { return pitch_; }
  // The byte that has `offset` of the array's own bytes before it.
  [[nodiscard]] std::byte* at(std::size_t offset) const {
    return data_ + (pitch_ == 0 ? offset : (offset / row_bytes_ * pitch_) + (offset % row_bytes_));
  }
  // From the first byte to the last, gaps included.
  [[nodiscard]] std::size_t extent() const { return bytes_ == 0 ? 0 : at(bytes_ - 1) + 1 - data_; }

  [[nodiscard]] HostArray first(std::size_t bytes) const {
    HostArray part = *this;
    part.bytes_ = bytes;
    return part;
  }
  // `bytes` of its own bytes from `offset` on, which are whole rows if it has a pitch.
  [[nodiscard]] HostArray part(std::size_t offset, std::size_t bytes) const {
    HostArray part = layout_ ? first(bytes) : moved_to(at(offset)).first(bytes);
    if (layout_) part.skipped_ += offset;
    return part;
  }
  // The same rows, somewhere else.
  [[nodiscard]] HostArray moved_to(std::byte* data) const {
    HostArray moved = *this;
    moved.data_ = data;
    return moved;
  }

  template <class T>
  [[nodiscard]] std::span<T> as() const {
    return {reinterpret_cast<T*>(data_), bytes_ / sizeof(T)};
  }

  bool operator==(const HostArray& other) const {
    return has_places_of(other) && bytes_ == other.bytes_ && writable_ == other.writable_ &&
           row_bytes_ == other.row_bytes_;
  }

 private:
  [[nodiscard]] HostArray with_pitch(std::size_t row_bytes, std::size_t pitch) const;

  std::byte* data_ = nullptr;
  std::size_t bytes_ = 0;
  bool writable_ = false;
  std::size_t row_bytes_ = 0;
  std::size_t pitch_ = 0;
  std::shared_ptr<const ViewLayout> layout_;
  std::size_t skipped_ = 0;
};

// One for each array of the shape, in its order. Callers leave out the partial arrays: their length
// depends on the plan, so the executor owns them.
using HostArrays = std::vector<HostArray>;

// Whether the two have a byte in common. Of a view, its whole hull counts.
bool overlap(const HostArray& first, const HostArray& second);

// Throws `std::invalid_argument`, naming the array, for a missing one, a wrong length or a constant
// output. An output may overlap nothing, except that it may be exactly an input without a halo.
void require_match(const Shape& shape, const HostArrays& arrays);

// Throws `std::invalid_argument`, naming the array, unless its items are this long.
void require_row_bytes(const Array& array, std::size_t row_bytes);

// Whether a run overwrites some of its own input.
bool works_in_place(const Shape& shape, const HostArrays& arrays);

}  // namespace streamlap
