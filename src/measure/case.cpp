#include "streamlap/case.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace streamlap {

std::string CaseId::name() const {
  const auto keyed = [](const char* key, std::optional<std::size_t> value) {
    return value ? fmt::format("{}:{}", key, *value) : "";
  };
  std::vector<std::string> parts{
      family, workload,           variant, schedule, memory == variant ? "" : memory,
      dtype,  keyed("size", size)};
  parts.insert(parts.end(), axes.begin(), axes.end());
  parts.insert(parts.end(), {keyed("streams", streams), keyed("chunks", chunks)});
  std::erase(parts, "");
  return fmt::format("{}", fmt::join(parts, "/"));
}

}  // namespace streamlap
