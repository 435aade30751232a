#include "streamlap/detail/support/host.hpp"

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <optional>
#include <string>

#include <fmt/format.h>

#include "streamlap/errors.hpp"
#include "streamlap/units.hpp"

namespace streamlap {
namespace {

// The number after `key`, or the file's first if there is no key.
std::optional<std::size_t> number_in(const char* file, const std::string& key = "") {
  std::ifstream stream(file);
  for (std::string word; word != key && stream >> word;) {
  }
  std::size_t number = 0;
  return stream >> number ? std::optional(number) : std::nullopt;
}

std::size_t available_bytes() {
  const std::size_t of_machine =
      kibi * number_in("/proc/meminfo", "MemAvailable:").value_or(SIZE_MAX / kibi);
  const std::size_t limit = number_in("/sys/fs/cgroup/memory.max").value_or(SIZE_MAX);
  const std::size_t used = number_in("/sys/fs/cgroup/memory.stat", "anon").value_or(0);
  return std::min(of_machine, limit - std::min(used, limit));
}

}  // namespace

void require_host_memory(std::size_t bytes) {
  const std::size_t available = available_bytes() / 8 * 7;
  if (bytes <= available) return;
  throw Unsupported(fmt::format("needs {} of host memory, and {} is available", format_bytes(bytes),
                                format_bytes(available)));
}

}  // namespace streamlap
