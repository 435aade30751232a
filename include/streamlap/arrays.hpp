#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <ranges>
#include <string>
#include <type_traits>
#include <utility>

#include <cuda/std/span>

#include "streamlap/workload.hpp"

// The typed arrays of a `Pipeline`. Each declaration says what a run takes, and what the launch
// sees of it. An item is the unit in which the work divides: a value, a row, a matrix.
namespace streamlap {

// What kernels can take by value.
template <class T>
using Span = cuda::std::span<T>;

// A view of `count` rows of `width` values, which begin `pitch` bytes apart.
template <class T>
struct Rows {
  T* first = nullptr;
  std::size_t count = 0;
  std::size_t width = 0;
  std::size_t pitch = 0;

  __host__ __device__ T* operator[](std::size_t row) const {
    using Byte = std::conditional_t<std::is_const_v<T>, const char, char>;
    return reinterpret_cast<T*>(reinterpret_cast<Byte*>(first) + (row * pitch));
  }
};

template <class T>
Rows(T*, std::size_t, std::size_t, std::size_t) -> Rows<T>;

// Room on the device for all that a chunk could produce. The launch fills `values` from the start,
// and leaves their number in `*count`, which is device memory and begins at 0.
template <class T>
struct PackedSpan {
  Span<T> values;
  unsigned long long* count = nullptr;
};

// Items that a chunk also reads on each side of its own, as far as the array goes.
struct Halo {
  std::size_t items = 0;
};

// How values of `T` are compared within a tolerance. Specialise it for other types, such as
// `__half`.
template <class T>
inline constexpr Number number_of = [] {
  if constexpr (std::is_same_v<T, float> || std::is_same_v<T, float2> ||
                std::is_same_v<T, float3> || std::is_same_v<T, float4>) {
    return Number::float32;
  } else if constexpr (std::is_same_v<T, double> || std::is_same_v<T, double2>) {
    return Number::float64;
  } else if constexpr (requires(T complex) { complex.imag(); }) {
    return number_of<typename T::value_type>;
  } else {
    return Number::exact;
  }
}();

namespace detail {

template <class T>
inline constexpr bool is_span = false;
template <class T, std::size_t size>
inline constexpr bool is_span<cuda::std::span<T, size>> = true;

template <class T, Role role>
struct Declared {
  static_assert(std::is_trivially_copyable_v<T> && !std::is_const_v<T>,
                "an array's type must be trivially copyable, and is declared without const");
  static constexpr bool written = role != Role::in && role != Role::shared;
  using Value = std::conditional_t<written, T, const T>;

  Declared(std::string name, std::size_t values, std::size_t halo, bool pitched)
      : array{std::move(name), role, values * sizeof(T), halo, pitched, number_of<T>, sizeof(T)} {}

  template <class Given>
  static constexpr void require_type() {
    static_assert(std::is_same_v<std::remove_const_t<Given>, T>,
                  "an array's values are not of the type that the pipeline declares for it");
    static_assert(!written || !std::is_const_v<Given>,
                  "an output of the pipeline is given as const");
  }

  template <class Values>
  static HostArray bind(Values&& values) {  // NOLINT(*-std-forward): it is only viewed
    using Given = std::remove_cvref_t<Values>;
    if constexpr (std::is_base_of_v<HostView, Given>) {
      using Seen = typename Given::DeviceValue;  // NOLINT(*-redundant-typename): for clang 14
      require_type<std::conditional_t<std::is_const_v<typename Given::Value>, const Seen, Seen>>();
      return values;
    } else {
      static_assert(
          std::ranges::borrowed_range<Values> || is_span<Given>,
          "an array is a temporary that owns its values, and would be gone during the run");
      require_type<std::remove_pointer_t<decltype(std::data(values))>>();
      return std::span(std::data(values), std::size(values));
    }
  }

  // The chunk's items with their halo: the first one, and how many.
  [[nodiscard]] std::pair<Value*, std::size_t> items_of(const Chunk& chunk,
                                                        std::size_t index) const {
    const std::size_t before = std::min(array.halo, chunk.offset);
    const std::size_t after = std::min(array.halo, chunk.total - chunk.offset - chunk.count);
    const std::size_t pitch = array.pitched ? chunk.pitches[index] : array.bytes;
    return {reinterpret_cast<Value*>(chunk.array<std::byte>(index) - (before * pitch)),
            stays_resident(role) || role == Role::partial ? 1 : before + chunk.count + after};
  }

  [[nodiscard]] Span<Value> view(const Chunk& chunk, std::size_t index) const {
    const auto [first, count] = items_of(chunk, index);
    return {first, count * (array.bytes / sizeof(T))};
  }

  Array array;
};

template <class T, Role role>
struct DeclaredRows : Declared<T, role> {
  using Value = typename Declared<T, role>::Value;  // NOLINT(*-redundant-typename): for clang 14

  DeclaredRows(std::string name, std::size_t width, Halo halo = {})
      : Declared<T, role>(std::move(name), width, halo.items, true) {}

  template <class Given>
  [[nodiscard]] HostArray bind(const Rows<Given>& rows) const {
    this->template require_type<Given>();
    require_row_bytes(this->array, rows.width * sizeof(T));
    return HostArray::rows(rows.first, rows.count, rows.width, rows.pitch);
  }

  template <class Given, class OnDevice>
  static HostArray bind(const View<Given, OnDevice>& view) {
    return Declared<T, role>::bind(view);
  }

  [[nodiscard]] Rows<Value> view(const Chunk& chunk, std::size_t index) const {
    const auto [first, count] = this->items_of(chunk, index);
    return {first, count, this->array.bytes / sizeof(T), chunk.pitches[index]};
  }
};

}  // namespace detail

// A run takes any contiguous range of `T`, or a `View`. The launch sees a `Span<const T>` of its
// items, which begins and ends with the halo; `Launch::before` says where its own begin.
template <class T>
struct In : detail::Declared<T, Role::in> {
  explicit In(std::string name, std::size_t values_per_item = 1, Halo halo = {})
      : detail::Declared<T, Role::in>(std::move(name), values_per_item, halo.items, false) {}
};

// The launch sees an uninitialised `Span<T>`. One that does not write all of it is refused.
template <class T>
struct Out : detail::Declared<T, Role::out> {
  explicit Out(std::string name, std::size_t values_per_item = 1)
      : detail::Declared<T, Role::out>(std::move(name), values_per_item, 0, false) {}
};

// Read and written: a `Span<T>`.
template <class T>
struct InOut : detail::Declared<T, Role::in_out> {
  explicit InOut(std::string name, std::size_t values_per_item = 1)
      : detail::Declared<T, Role::in_out>(std::move(name), values_per_item, 0, false) {}
};

// Every chunk sees all of it, as a `Span<const T>`. It crosses PCIe once a run, unless it is on
// the device.
template <class T>
struct Shared : detail::Declared<T, Role::shared> {
  Shared(std::string name, std::size_t values)
      : detail::Declared<T, Role::shared>(std::move(name), values, 0, false) {}
};

// An output whose length depends on the data. A run needs room for the most that it could produce,
// and returns how many values arrived, in the chunks' order. The launch sees a `PackedSpan<T>`.
template <class T>
struct Packed : detail::Declared<T, Role::packed> {
  explicit Packed(std::string name, std::size_t max_values_per_item = 1)
      : detail::Declared<T, Role::packed>(std::move(name), max_values_per_item, 0, false) {}

  [[nodiscard]] PackedSpan<T> view(const Chunk& chunk, std::size_t index) const {
    return {detail::Declared<T, Role::packed>::view(chunk, index), chunk.produced(index)};
  }
};

// A result for each chunk, which `Op` combines value by value on the host, in the chunks' order.
// The launch sees an uninitialised `Span<T>` for its own, and a run takes host memory for the
// total.
template <class T, class Op = std::plus<>>
struct Reduce : detail::Declared<T, Role::partial> {
  static_assert(std::is_empty_v<Op>, "a reduction's operation captures nothing");

  explicit Reduce(std::string name, std::size_t values = 1)
      : detail::Declared<T, Role::partial>(std::move(name), values, 0, false) {
    this->array.combine = [](std::byte* total, const std::byte* next, std::size_t bytes) {
      auto* totals = reinterpret_cast<T*>(total);
      std::transform(totals, totals + (bytes / sizeof(T)), reinterpret_cast<const T*>(next), totals,
                     Op());
    };
  }
};

// State that one chunk after the other advances, as a `Span<T>`. A run takes its first value, and
// leaves the last there.
template <class T>
struct Carried : detail::Declared<T, Role::state> {
  explicit Carried(std::string name, std::size_t values = 1)
      : detail::Declared<T, Role::state>(std::move(name), values, 0, false) {}
};

// Pitched arrays, declared as `(name, width)` or `(name, width, Halo{rows})`. An item is a row. A
// run takes `Rows`, and the launch sees `Rows` whose pitch may be another. Gaps are never touched.
template <class T>
using InRows = detail::DeclaredRows<T, Role::in>;
template <class T>
using OutRows = detail::DeclaredRows<T, Role::out>;
template <class T>
using InOutRows = detail::DeclaredRows<T, Role::in_out>;

}  // namespace streamlap
