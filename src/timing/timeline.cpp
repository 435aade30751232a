#include "streamlap/detail/timing/timeline.hpp"

#include <algorithm>
#include <cctype>
#include <set>
#include <utility>

#include <nlohmann/json.hpp>

namespace streamlap {
namespace {

using Json = nlohmann::ordered_json;

const char* category_of(ActivityKind kind) {
  if (kind == ActivityKind::kernel) return "kernel";
  return kind == ActivityKind::memset ? "gpu_memset" : "gpu_memcpy";
}

Json track_name(const char* level, unsigned device, unsigned stream, const std::string& name) {
  return {
      {"ph", "M"}, {"name", level}, {"pid", device}, {"tid", stream}, {"args", {{"name", name}}}};
}

}  // namespace

std::string chrome_trace(const Trace& trace, const std::string& case_name) {
  const std::uint64_t origin =
      trace.empty() ? 0 : std::ranges::min_element(trace, {}, &Activity::start_ns)->start_ns;
  Json events = Json::array();
  std::set<std::pair<unsigned, unsigned>> tracks;
  for (const Activity& activity : trace) {
    Json arguments{{"device", activity.device}, {"stream", activity.stream}};
    if (activity.bytes != 0) arguments["bytes"] = activity.bytes;
    events.push_back({{"ph", "X"},
                      {"cat", category_of(activity.kind)},
                      {"name", activity.name},
                      {"pid", activity.device},
                      {"tid", activity.stream},
                      {"ts", static_cast<double>(activity.start_ns - origin) / 1e3},
                      {"dur", activity.length().count()},
                      {"args", arguments}});
    tracks.emplace(activity.device, activity.stream);
  }
  for (const auto& [device, stream] : tracks) {
    events.push_back(track_name("process_name", device, stream, "GPU " + std::to_string(device)));
    events.push_back(track_name("thread_name", device, stream, "stream " + std::to_string(stream)));
  }
  const Json file{{"otherData", {{"streamlap_schema", 1}, {"case", case_name}}},
                  {"traceEvents", events}};
  return file.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string timeline_file_name(std::string case_name) {
  std::ranges::replace_if(
      case_name, [](unsigned char c) { return c < 0x80 && std::isalnum(c) == 0 && c != '_'; }, '-');
  return case_name + ".json";
}

}  // namespace streamlap
