#include "streamlap/detail/plan/view_layout.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <mutex>
#include <span>
#include <stdexcept>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "streamlap/detail/plan/values.hpp"
#include "streamlap/detail/support/parallel.hpp"

namespace streamlap {
namespace {

using ViewStep = ViewLayout::Step;

std::ptrdiff_t as_signed(std::size_t size) { return static_cast<std::ptrdiff_t>(size); }

// The axes whose places follow from their strides.
template <class Layout>
auto strided_axes(Layout& layout) {
  return std::span(layout.axes).subspan(layout.is_indexed() ? 1 : 0);
}

void join_axes(ViewLayout& layout) {
  std::vector<ViewStep> joined(layout.axes.begin(),
                               layout.axes.begin() + (layout.is_indexed() ? 1 : 0));
  const std::size_t fixed = joined.size();
  for (const ViewStep& axis : strided_axes(layout)) {
    if (axis.length == 1) continue;
    const std::ptrdiff_t length = as_signed(axis.length);
    if (joined.size() > fixed && joined.back().host == axis.host * length &&
        joined.back().device == axis.device * length) {
      joined.back() = {joined.back().length * axis.length, axis.host, axis.device};
    } else {
      joined.push_back(axis);
    }
  }
  if (joined.empty()) joined.push_back({1, as_signed(layout.host_bytes), 1});
  layout.axes = std::move(joined);
}

void require_sound_view(const HostView& view) {
  const auto require = [](bool holds, const char* fault) {
    if (!holds) throw std::invalid_argument(fault);
  };
  require(view.value_bytes != 0, "a view's values have no bytes");
  if (view.host_type != view.device_type) {
    require(view.host_type != ValueType::other && view.device_type != ValueType::other,
            "only integers and floating-point values convert");
    require(size_of(view.host_type) == view.value_bytes,
            "a view's values are not of its type's size");
  }
  const ValueType index = view.indices.type;
  if (index == ValueType::other) return;
  require(!view.axes.empty(), "a view with indices needs an axis");
  require(!is_floating(index) && size_of(index) >= 4, "indices are integers of 32 or 64 bits");
  require(view.indices.first != nullptr || view.indices.count == 0,
          "the indices are a null pointer");
}

// Makes the walk follow the host's memory upwards. Returns where it then begins.
std::ptrdiff_t sort_for_the_host(ViewLayout& layout) {
  std::ptrdiff_t first = 0;
  for (ViewStep& axis : strided_axes(layout)) {
    if (axis.host >= 0) continue;
    first += axis.host * as_signed(axis.length - 1);
    layout.first_place += axis.device * (axis.length - 1);
    axis = {axis.length, -axis.host, -axis.device};
  }
  // A stride of 0 goes outermost.
  std::ranges::stable_sort(strided_axes(layout), std::greater(), [](const ViewStep& axis) {
    return static_cast<std::size_t>(axis.host) - 1;
  });
  join_axes(layout);
  return first;
}

// A bit for each row, which is several times as quick as sorting.
bool bitmap_shows_distinct(const ViewLayout& layout) {
  constexpr std::size_t bits = 64;
  const std::size_t count = layout.axes.front().length;
  if (layout.indexed_rows / bits > 16 * count) return false;
  std::vector<std::uint64_t> all((layout.indexed_rows / bits) + 1);
  std::mutex merging;
  in_parallel(count, [&](std::size_t begin, std::size_t end) {
    std::vector<std::uint64_t> own(all.size());
    for (std::size_t number = begin; number < end; ++number) {
      const std::size_t row = layout.row(number);
      own[row / bits] |= std::uint64_t{1} << (row % bits);
    }
    const std::scoped_lock lock(merging);
    std::ranges::transform(all, own, all.begin(), std::bit_or());
  });
  std::size_t marked = 0;
  for (const std::uint64_t word : all) marked += std::popcount(word);
  return marked == count;
}

}  // namespace

std::size_t detail::whole_rows(std::size_t values, std::size_t width) {
  if (width != 0 && values % width == 0) return values / width;
  throw std::invalid_argument(fmt::format("{} values make no whole rows of {}", values, width));
}

std::string_view name_of(ValueType type) {
  constexpr std::array names{"bytes",    "int8",    "int16",  "int32",  "int64",
                             "uint8",    "uint16",  "uint32", "uint64", "float16",
                             "bfloat16", "float32", "float64"};
  return names.at(static_cast<std::size_t>(type));
}

HostArray::HostArray(const HostView& view)
    : data_(static_cast<std::byte*>(view.first)), writable_(view.writable) {
  require_sound_view(view);
  const bool converts = view.host_type != view.device_type;
  ViewLayout layout{.host_bytes = view.value_bytes,
                    .slot_bytes = converts ? size_of(view.device_type) : view.value_bytes,
                    .host_type = view.host_type,
                    .slot_type = view.device_type,
                    .indices = view.indices};
  for (const Axis& axis : view.axes) layout.axes.push_back({axis.length, axis.stride});
  if (layout.is_indexed())
    layout.indexed_rows = std::exchange(layout.axes.front().length, view.indices.count);
  std::size_t values = 1;
  for (auto axis = layout.axes.rbegin(); axis != layout.axes.rend(); ++axis) {
    axis->device = as_signed(values);
    layout.shape.insert(layout.shape.begin(), axis->length);
    if (__builtin_mul_overflow(values, axis->length, &values) ||
        values > PTRDIFF_MAX / layout.slot_bytes)
      throw std::invalid_argument("a view has more values than any memory");
  }
  bytes_ = values * layout.slot_bytes;
  join_axes(layout);
  if (bytes_ != 0 && (converts || !layout.is_dense()))
    layout_ = std::make_shared<const ViewLayout>(std::move(layout));
}

HostArray::HostArray(std::byte* first, ViewLayout layout)
    : data_(first), bytes_(layout.slot_bytes), writable_(true) {
  for (const ViewStep& axis : layout.axes) bytes_ *= axis.length;
  layout_ = std::make_shared<const ViewLayout>(std::move(layout));
}

HostArray HostArray::hull() const {
  if (!layout_) return *this;
  std::ptrdiff_t low = 0;
  std::ptrdiff_t high = as_signed(layout_->host_bytes);
  for (const ViewStep& axis : layout_->axes) {
    const bool picked = layout_->is_indexed() && &axis == layout_->axes.data();
    const std::size_t length =
        std::max<std::size_t>(1, picked ? layout_->indexed_rows : axis.length);
    (axis.host < 0 ? low : high) += axis.host * as_signed(length - 1);
  }
  return std::span(data_ + low, high - low);
}

bool HostArray::has_places_of(const HostArray& other) const {
  return data_ == other.data_ && pitch_ == other.pitch_ && skipped_ == other.skipped_ &&
         (layout_ && other.layout_ ? *layout_ == *other.layout_ : layout_ == other.layout_);
}

void ViewLayout::refuse_index(std::size_t number) const {
  const std::size_t at = first_index + number;
  const std::string index = with_type(indices.type, [&](auto type) {
    if constexpr (std::is_integral_v<decltype(type)>)
      return std::to_string(static_cast<const decltype(type)*>(indices.first)[at]);
    return std::string();
  });
  throw std::out_of_range(
      fmt::format("index {} at [{}] is out of range for {} rows", index, at, indexed_rows));
}

std::string ViewLayout::place_of(std::size_t walked) const {
  std::size_t flat = first_place;
  for (auto axis = axes.rbegin(); axis != axes.rend(); walked /= axis++->length)
    flat += walked % axis->length * axis->device;
  std::vector<std::size_t> place(shape.size());
  for (std::size_t axis = shape.size(); axis-- != 0; flat /= shape[axis])
    place[axis] = flat % shape[axis];
  return fmt::format("[{}]", fmt::join(place, ", "));
}

std::optional<Rearranged> rearranged(const HostArray& part, bool upload) {
  // The host copies runs of this length about as fast as contiguous memory.
  constexpr std::size_t long_run = 128;
  const ViewLayout* whole = part.layout();
  if (whole == nullptr || whole->axes.size() > max_rearranged_axes ||
      !std::has_single_bit(whole->slot_bytes) || whole->slot_bytes > 16) {
    return std::nullopt;
  }
  const std::size_t row_bytes = whole->axes.front().device * whole->slot_bytes;
  const std::size_t first_row = (part.skipped() + row_bytes - 1) / row_bytes;
  const std::size_t end_row = (part.skipped() + part.bytes()) / row_bytes;
  if (end_row <= first_row) return std::nullopt;

  ViewLayout layout = *whole;
  ViewStep& rows = layout.axes.front();
  rows.length = end_row - first_row;
  layout.first_place = first_row * rows.device;
  layout.first_index = layout.is_indexed() ? first_row : 0;
  std::byte* first = part.data() + (layout.is_indexed() ? 0 : as_signed(first_row) * rows.host);

  join_axes(layout);
  const std::vector<ViewStep> in_c_order = layout.axes;
  const ViewStep& last = in_c_order.back();
  if (last.host != as_signed(layout.host_bytes) || last.length * layout.host_bytes < long_run)
    first += sort_for_the_host(layout);
  const bool widens = upload && layout.slot_bytes > layout.host_bytes &&
                      !may_not_fit(layout.host_type, layout.slot_type);
  if (!widens && layout.axes == in_c_order) return std::nullopt;
  if (widens) {
    layout.slot_type = layout.host_type;
    layout.slot_bytes = layout.host_bytes;
  }
  return Rearranged{HostArray(first, std::move(layout)),
                    {(first_row * row_bytes) - part.skipped(), (end_row - first_row) * row_bytes},
                    whole->slot_type};
}

std::string view_fault(const HostArray& array, bool is_read, bool is_written) {
  const ViewLayout* layout = array.layout();
  if (layout == nullptr) return {};
  if (is_floating(layout->host_type) != is_floating(layout->slot_type) &&
      (is_floating(layout->host_type) ? is_read : is_written)) {
    const auto [integer, floating] = std::minmax(layout->host_type, layout->slot_type);
    return fmt::format("would turn {} into {}; round the values first", name_of(floating),
                       name_of(integer));
  }
  if (!is_written) return {};
  std::vector<ViewStep> axes = layout->axes;
  if (layout->is_indexed()) axes.front().length = layout->indexed_rows;
  std::ranges::sort(axes, {}, [](const ViewStep& axis) { return std::abs(axis.host); });
  std::size_t reach = layout->host_bytes;
  for (const ViewStep& axis : axes) {
    if (axis.length <= 1) continue;
    if (std::abs(axis.host) < as_signed(reach))
      return "is written, and its strides let values share memory";
    reach += std::abs(axis.host) * (axis.length - 1);
  }
  return {};
}

void require_distinct_rows(const ViewLayout& layout) {
  if (!layout.is_indexed() || bitmap_shows_distinct(layout)) return;
  std::vector<std::pair<std::size_t, std::size_t>> picks(layout.axes.front().length);
  for (std::size_t number = 0; number < picks.size(); ++number)
    picks[number] = {layout.row(number), number};
  std::ranges::sort(picks);
  const auto twice =
      std::ranges::adjacent_find(picks, {}, &std::pair<std::size_t, std::size_t>::first);
  if (twice == picks.end()) return;
  throw std::invalid_argument(fmt::format("the indices at [{}] and [{}] both write row {}",
                                          twice->second, std::next(twice)->second, twice->first));
}

}  // namespace streamlap
