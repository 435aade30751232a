#include "streamlap/detail/tune/outputs.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "streamlap/detail/execute/bound_arrays.hpp"
#include "streamlap/detail/support/parallel.hpp"
#include "streamlap/detail/tune/differences.hpp"

namespace streamlap {
namespace {

bool on_device(const HostArray& array) { return locate(array.data(), 1) >= Location::device; }

bool is_plain(const HostArray& array) { return array.pitch() == 0 && !on_device(array); }

void copy_array(const HostArray& to, const HostArray& from) {
  if (from.bytes() == 0) return;
  if (is_plain(to) && is_plain(from))
    return parallel_copy(to.as<std::byte>(), from.as<std::byte>());
  if (!on_device(to) && !on_device(from)) return copy_rows(to, from);
  const Stream stream("tuning");
  if (const std::size_t row = std::max(to.row_bytes(), from.row_bytes()); row != 0) {
    check(cudaMemcpy2DAsync(to.data(), std::max(row, to.pitch()), from.data(),
                            std::max(row, from.pitch()), row, from.bytes() / row, cudaMemcpyDefault,
                            stream.get()),
          "cudaMemcpy2DAsync");
  } else {
    copy_async(to.data(), from.data(), from.bytes(), cudaMemcpyDefault, stream.get());
  }
  stream.synchronize();
}

template <class Buffer>
std::shared_ptr<void> shared_buffer(std::size_t bytes) {
  const auto buffer = std::make_shared<Buffer>(bytes);
  return {buffer, buffer->data()};
}

std::shared_ptr<void> allocate_like(const HostArray& array) {
  const Location location = locate(array.data(), array.extent());
  if (location == Location::pinned) return shared_buffer<PinnedBuffer<std::byte>>(array.extent());
  if (location == Location::device) return shared_buffer<DeviceBuffer<std::byte>>(array.extent());
  return std::shared_ptr<std::byte[]>(std::make_unique_for_overwrite<std::byte[]>(array.extent()));
}

}  // namespace

ScratchOutputs::ScratchOutputs(const Shape& shape, const HostArrays& arrays) : arrays_(arrays) {
  for (std::size_t index = 0; const Array& array : callers_arrays(shape)) {
    const HostArray& output = arrays[index++];
    if (!is_written(array.role)) continue;
    auto* copy = static_cast<std::byte*>(memory_.emplace_back(allocate_like(output)).get());
    copy_array(output.moved_to(copy), output);
    // An input in the same place moves with it.
    for (std::size_t other = 0; other < arrays.size(); ++other) {
      if (arrays[other].data() == output.data()) arrays_[other] = arrays[other].moved_to(copy);
    }
  }
}

OutputCheck::OutputCheck(const Shape& shape, const HostArrays& arrays,
                         std::optional<Tolerance> tolerance)
    : tolerance_(tolerance) {
  auto given = arrays.begin();
  for (std::size_t index = 0; index < shape.arrays.size(); ++index) {
    const Array& declared = shape.arrays[index];
    if (declared.role == Role::partial) continue;
    const HostArray& array = *given++;
    if (!is_written(declared.role)) continue;
    Output& output = outputs_.emplace_back(Output{index, declared, array});
    output.is_input = declared.role == Role::in_out ||
                      std::ranges::count(arrays, array.data(), &HostArray::data) > 1;
    consumes_inputs_ |= output.is_input;
    if (output.is_input || on_device(array)) output.original = copy_of(array);
  }
}

OutputCheck::Copy OutputCheck::copy_of(const HostArray& array) {
  Copy copy{std::make_unique_for_overwrite<std::byte[]>(array.bytes()), array.bytes()};
  copy_array(copy.span(), array);
  return copy;
}

void OutputCheck::restore_inputs() const {
  for (const Output& output : outputs_) {
    if (output.is_input) copy_array(output.array, output.original.span());
  }
}

void OutputCheck::restore_all() const {
  for (const Output& output : outputs_) copy_array(output.array, output.original.span());
}

void OutputCheck::poison(const Resources& resources) const {
  for (const Output& output : outputs_) {
    if (output.is_input || output.declared.role == Role::packed) continue;
    if (is_plain(output.array)) {
      parallel_fill(output.array.as<std::byte>(), unwritten_byte);
    } else {
      const std::vector<std::byte> poisoned(output.array.bytes(), unwritten_byte);
      copy_array(output.array, poisoned);
    }
  }
  for (std::size_t device = 0; device < resources.arenas.size(); ++device) {
    const DeviceBuffer<std::byte>& arena = resources.arenas[device];
    const DeviceScope scope(resources.devices[device]);
    if (arena.size() == 0) continue;
    fill_async(arena.data(), static_cast<int>(unwritten_byte), arena.size(),
               resources.streams[device].get());
    resources.streams[device].synchronize();
  }
}

void OutputCheck::set_reference(const HostArrays& results) {
  for (Output& output : outputs_) output.reference = copy_of(results[output.index]);
}

std::string OutputCheck::difference(const HostArrays& results) const {
  for (const Output& output : outputs_) {
    const HostArray& result = results[output.index];
    const Copy copy = is_plain(result) ? Copy{} : copy_of(result);
    const auto offset =
        first_difference(output.reference.span(), copy.bytes ? copy.span() : result.as<std::byte>(),
                         output.declared.number, tolerance_);
    if (!offset) continue;
    const bool packed = output.declared.role == Role::packed;
    return fmt::format("'{}' differs from the serial run's at {} {}", output.declared.name,
                       packed ? "value" : "item",
                       *offset / (packed ? output.declared.value_bytes : output.declared.bytes));
  }
  return {};
}

}  // namespace streamlap
