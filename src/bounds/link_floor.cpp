#include "streamlap/detail/bounds/link_floor.hpp"

#include <algorithm>

#include "streamlap/detail/cuda/device.hpp"
#include "streamlap/units.hpp"

namespace streamlap {
namespace {

// Smaller pieces put their own overhead into the floor.
constexpr std::size_t good_piece = 64 * mebi;
constexpr std::size_t min_piece = 4 * mebi;

// Only a full card, and not the caller's limit, takes pieces below the good size.
std::size_t piece_bytes(std::size_t device_memory) {
  const std::size_t allowed = device_memory == 0 ? SIZE_MAX : device_memory / 2;
  const std::size_t room = device_memory_or_most(0) / 2;
  return std::max(min_piece, std::min(room, std::max(good_piece, allowed)) / mebi * mebi);
}

}  // namespace

LinkFloor::LinkFloor(std::span<const std::byte> inputs, std::span<std::byte> outputs,
                     std::size_t device_memory)
    : upload_is_longer_(inputs.size() > outputs.size()) {
  const std::size_t piece = piece_bytes(device_memory);
  landing_ = allocate_arena(std::min(piece, inputs.size()));
  source_ = allocate_arena(std::min(piece, outputs.size()));
  for (std::size_t done = 0; done < inputs.size(); done += piece)
    uploads_.push_back({landing_.data(), &inputs[done], std::min(piece, inputs.size() - done)});
  for (std::size_t done = 0; done < outputs.size(); done += piece)
    downloads_.push_back({&outputs[done], source_.data(), std::min(piece, outputs.size() - done)});
  if (!outputs.empty()) fill_async(source_.data(), 0xFF, source_.size(), download_.get());
  download_.synchronize();
}

Microseconds LinkFloor::sample() const {
  const auto issue = [](const std::vector<Copy>& copies, std::size_t index, cudaMemcpyKind kind,
                        const Stream& stream) {
    if (index >= copies.size()) return;
    copy_async(copies[index].to, copies[index].from, copies[index].bytes, kind, stream.get());
  };
  return host_time([&] {
    for (std::size_t index = 0; index < std::max(uploads_.size(), downloads_.size()); ++index) {
      issue(uploads_, index, cudaMemcpyHostToDevice, upload_);
      issue(downloads_, index, cudaMemcpyDeviceToHost, download_);
    }
    // The shorter direction first, so that only one wait's latency is in the time.
    if (!uploads_.empty() && !downloads_.empty())
      (upload_is_longer_ ? download_ : upload_).synchronize();
    (upload_is_longer_ ? upload_ : download_).synchronize();
  });
}

}  // namespace streamlap
