#include "streamlap/profile.hpp"

#include <array>
#include <fstream>
#include <string_view>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "streamlap/errors.hpp"
#include "streamlap/units.hpp"

namespace streamlap {
namespace {

using Json = nlohmann::ordered_json;

constexpr int profile_schema = 1;
constexpr std::size_t largest_profile = 64 * kibi;
constexpr double lowest_gbps = 1e-3;
constexpr double highest_value = 1e6;

struct Field {
  const char* key;
  double MachineProfile::* member;
  bool optional = false;
};

constexpr std::array fields{
    Field{"h2d_gbps", &MachineProfile::h2d_gbps},
    Field{"d2h_gbps", &MachineProfile::d2h_gbps},
    Field{"duplex_h2d_gbps", &MachineProfile::duplex_h2d_gbps},
    Field{"duplex_d2h_gbps", &MachineProfile::duplex_d2h_gbps},
    Field{"mapped_h2d_gbps", &MachineProfile::mapped_h2d_gbps},
    Field{"mapped_d2h_gbps", &MachineProfile::mapped_d2h_gbps},
    Field{"mapped_duplex_gbps", &MachineProfile::mapped_duplex_gbps},
    Field{"copy_call_us", &MachineProfile::copy_call_us},
    Field{"launch_call_us", &MachineProfile::launch_call_us},
    Field{"event_call_us", &MachineProfile::event_call_us},
    Field{"copy_us", &MachineProfile::copy_us},
    Field{"launch_us", &MachineProfile::launch_us},
    Field{"handoff_us", &MachineProfile::handoff_us},
    Field{"event_us", &MachineProfile::event_us},
    Field{"round_trip_us", &MachineProfile::round_trip_us},
    Field{"switch_us", &MachineProfile::switch_us, true},
    Field{"small_upload_us", &MachineProfile::small_upload_us, true},
    Field{"small_batch_us", &MachineProfile::small_batch_us, true},
    Field{"many_streams_us", &MachineProfile::many_streams_us, true},
    Field{"mixed_h2d_gbps", &MachineProfile::mixed_h2d_gbps, true},
    Field{"mixed_d2h_gbps", &MachineProfile::mixed_d2h_gbps, true},
    Field{"movers_h2d_gbps", &MachineProfile::movers_h2d_gbps, true},
    Field{"movers_d2h_gbps", &MachineProfile::movers_d2h_gbps, true},
    Field{"paced_total_gbps", &MachineProfile::paced_total_gbps, true},
    Field{"mixed_total_gbps", &MachineProfile::mixed_total_gbps, true},
    Field{"duplex_copy_us", &MachineProfile::duplex_copy_us, true},
    Field{"move_us", &MachineProfile::move_us, true},
};

double number_at(const Json& json, const char* key, double lowest) {
  if (!json.contains(key)) throw UsageError(fmt::format("'{}' is missing", key));
  if (!json[key].is_number()) throw UsageError(fmt::format("'{}' is not a number", key));
  const auto value = json[key].get<double>();
  if (value < lowest || value > highest_value) {
    throw UsageError(
        fmt::format("'{}' is {}, and must be from {} to {}", key, value, lowest, highest_value));
  }
  return value;
}

}  // namespace

std::string to_json(const MachineProfile& profile) {
  Json json{
      {"schema", profile_schema}, {"gpu", profile.gpu}, {"copy_engines", profile.copy_engines}};
  for (const auto& [key, member, optional] : fields) {
    if (!optional || profile.*member != 0) json[key] = profile.*member;
  }
  return json.dump(2) + "\n";
}

MachineProfile parse_profile(const std::string& json) try {
  const Json parsed = Json::parse(json);
  if (const double schema = number_at(parsed, "schema", 1); schema != profile_schema) {
    throw UsageError(
        fmt::format("it has schema {}, and this version reads {}", schema, profile_schema));
  }
  MachineProfile profile{.gpu = parsed.value("gpu", "an unnamed GPU"),
                         .copy_engines = static_cast<int>(number_at(parsed, "copy_engines", 0))};
  for (const auto& [key, member, optional] : fields) {
    if (optional && !parsed.contains(key)) continue;
    profile.*member =
        number_at(parsed, key, std::string_view(key).ends_with("gbps") ? lowest_gbps : 0);
  }
  return profile;
} catch (const Json::exception& error) {
  throw UsageError(fmt::format("it is not a profile's JSON: {}", error.what()));
}

MachineProfile read_profile(const std::filesystem::path& file) try {
  std::ifstream stream(file, std::ios::binary);
  std::string text(largest_profile + 1, '\0');
  stream.read(text.data(), std::ssize(text));
  if (stream.good()) throw UsageError("it is larger than " + format_bytes(largest_profile));
  if (!stream.eof()) throw UsageError(std::generic_category().message(errno));
  text.resize(stream.gcount());
  return parse_profile(text);
} catch (const UsageError& error) {
  throw UsageError(fmt::format("cannot use the profile {}: {}", file.string(), error.what()));
}

}  // namespace streamlap
