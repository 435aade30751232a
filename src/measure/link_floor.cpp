#include "streamlap/detail/measure/link_floor.hpp"

#include <algorithm>

#include "streamlap/detail/support/sampling.hpp"
#include "streamlap/units.hpp"

namespace streamlap {
namespace {

// Smaller pieces would put their own overhead into the floor.
constexpr std::size_t least_piece = 64 * mebi;

std::size_t piece_bytes(std::size_t bytes, std::size_t device_memory) {
  return device_memory == 0 ? bytes : std::min(bytes, std::max(least_piece, device_memory / 2));
}

}  // namespace

LinkFloor::LinkFloor(std::span<const std::byte> up, std::span<std::byte> down,
                     std::size_t device_memory)
    : up_(up),
      down_(down),
      landing_(piece_bytes(up.size(), device_memory)),
      source_(piece_bytes(down.size(), device_memory)) {
  if (!down.empty()) fill_async(source_.data(), 0xFF, source_.size(), download_.get());
  download_.synchronize();
}

Microseconds LinkFloor::sample() const {
  return host_time([&] {
    for (std::size_t sent = 0, received = 0; sent < up_.size() || received < down_.size();) {
      if (const std::size_t bytes = std::min(landing_.size(), up_.size() - sent); bytes != 0) {
        copy_async(landing_.data(), &up_[sent], bytes, cudaMemcpyHostToDevice, upload_.get());
        sent += bytes;
      }
      if (const std::size_t bytes = std::min(source_.size(), down_.size() - received); bytes != 0) {
        copy_async(&down_[received], source_.data(), bytes, cudaMemcpyDeviceToHost,
                   download_.get());
        received += bytes;
      }
    }
    // The shorter direction first, so that only one wait's latency is in the time.
    const bool upload_is_longer = up_.size() > down_.size();
    if (!up_.empty() && !down_.empty()) (upload_is_longer ? download_ : upload_).synchronize();
    (upload_is_longer ? upload_ : download_).synchronize();
  });
}

}  // namespace streamlap
