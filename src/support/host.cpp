#include "streamlap/detail/support/host.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <fstream>
#include <optional>
#include <string>

#include <fmt/format.h>

#include "streamlap/detail/support/cgroups.hpp"
#include "streamlap/errors.hpp"
#include "streamlap/units.hpp"

namespace streamlap {
namespace {

// The number after `key`, or the file's first if there is no key.
std::optional<std::size_t> number_in(const std::filesystem::path& file,
                                     const std::string& key = "") {
  std::ifstream stream(file);
  for (std::string word; word != key && stream >> word;) {
  }
  std::size_t number = 0;
  return stream >> number ? std::optional(number) : std::nullopt;
}

struct MemoryController {
  const char* limit;
  const char* usage;
  std::string totals;  // begins the keys of memory.stat that count the groups below too
};

std::size_t room_in(const std::filesystem::path& group, const MemoryController& controller) {
  const std::optional<std::size_t> limit = number_in(group / controller.limit);
  if (!limit) return SIZE_MAX;
  std::size_t used = number_in(group / controller.usage).value_or(0);
  // Linux drops cached files before it kills. Pinned and shared memory are not among them.
  for (const char* cache : {"active_file", "inactive_file"})
    used -= std::min(used, number_in(group / "memory.stat", controller.totals + cache).value_or(0));
  return *limit - std::min(used, *limit);
}

}  // namespace

std::size_t available_host_memory(const std::filesystem::path& root) {
  // Past memory.high, a process is not killed but all but stopped.
  const std::array<MemoryController, 3> controllers{
      {{"memory.max", "memory.current", ""},
       {"memory.high", "memory.current", ""},
       {"memory.limit_in_bytes", "memory.usage_in_bytes", "total_"}}};
  std::size_t available =
      kibi * number_in(root / "proc/meminfo", "MemAvailable:").value_or(SIZE_MAX / kibi);
  for (const std::filesystem::path& group : own_cgroups(root)) {
    for (const MemoryController& controller : controllers)
      available = std::min(available, room_in(group, controller));
  }
  return available;
}

void require_host_memory(std::size_t bytes) {
  const std::size_t available = available_host_memory() / 8 * 7;
  if (bytes <= available) return;
  throw Unsupported(fmt::format("needs {} of host memory, and {} is available", format_bytes(bytes),
                                format_bytes(available)));
}

}  // namespace streamlap
