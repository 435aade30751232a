#include "streamlap/detail/tune/saved_choices.hpp"

#include <algorithm>
#include <fstream>
#include <random>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "streamlap/detail/plan/schedules.hpp"
#include "streamlap/errors.hpp"

namespace streamlap {
namespace {

using SortedJson = nlohmann::json;

constexpr int choices_schema = 1;
constexpr std::size_t largest_file = 16 * mebi;

SortedJson read_choices(const std::filesystem::path& file) {
  if (!std::filesystem::exists(file) || std::filesystem::file_size(file) == 0) {
    return {{"schema", choices_schema}, {"choices", SortedJson::object()}};
  }
  if (std::filesystem::file_size(file) > largest_file) {
    throw UsageError("it is larger than " + format_bytes(largest_file));
  }
  std::ifstream stream(file, std::ios::binary);
  if (!stream) throw UsageError(std::generic_category().message(errno));
  SortedJson json = SortedJson::parse(stream);
  if (json.at("schema") != choices_schema || !json.at("choices").is_object()) {
    throw UsageError(fmt::format("it is not a file of choices with schema {}", choices_schema));
  }
  return json;
}

auto naming_the_file(const std::filesystem::path& file, auto action) try {
  return action();
} catch (const std::exception& error) {
  throw UsageError(
      fmt::format("cannot use the saved choices in {}: {}", file.string(), error.what()));
}

std::optional<SavedChoice> to_choice(const SortedJson& entry) {
  const auto table = schedule_table();
  const auto row =
      std::ranges::find(table, entry.at("schedule").get<std::string>(), &ScheduleRow::name);
  // A later release may have more schedules.
  if (row == table.end()) return std::nullopt;
  const auto memory = std::ranges::find(row->memories, entry.at("memory").get<std::string>(),
                                        [](Memory known) { return name_of(known); });
  if (memory == row->memories.end() || entry.at("items") == 0) return std::nullopt;
  return SavedChoice{{.schedule = row->schedule,
                      .memory = *memory,
                      .streams = entry.at("streams"),
                      .chunks = entry.at("chunks"),
                      .taper = entry.at("taper"),
                      .replay = entry.at("replay"),
                      .download_gbps = entry.at("download_gbps")},
                     entry.at("items"),
                     entry.value("settled", true)};
}

}  // namespace

std::string describe(const Shape& shape, const Places& places) {
  std::string text = fmt::format("{} items, scratch {}+{}, traits {:d}{:d}{:d}0", shape.items,
                                 shape.scratch_per_item, shape.scratch_per_chunk,
                                 shape.waits_on_host, shape.mappable, shape.replayable);
  for (std::size_t index = 0; const Array& array : shape.arrays) {
    const std::string name =
        SortedJson(array.name).dump(-1, ' ', true, SortedJson::error_handler_t::replace);
    text += fmt::format("; {} role {}, {} bytes, halo {}, pitched {:d}, place {}", name,
                        static_cast<int>(array.role), array.bytes, array.halo, array.pitched,
                        places.empty() ? 0 : static_cast<int>(places[index++]));
  }
  return text;
}

std::optional<SavedChoice> load_choice(const std::filesystem::path& file, const std::string& key) {
  return naming_the_file(file, [&] {
    const SortedJson choices = read_choices(file).at("choices");
    return choices.contains(key) ? to_choice(choices.at(key)) : std::nullopt;
  });
}

void save_choice(const std::filesystem::path& file, const std::string& key,
                 const SavedChoice& choice) {
  naming_the_file(file, [&] {
    SortedJson json = read_choices(file);
    const PlanSpec& spec = choice.spec;
    json["choices"][key] = {{"schedule", name_of(spec.schedule)},
                            {"memory", name_of(spec.memory)},
                            {"streams", spec.streams},
                            {"chunks", spec.chunks},
                            {"taper", spec.taper},
                            {"replay", spec.replay},
                            {"download_gbps", spec.download_gbps},
                            {"items", choice.items},
                            {"settled", choice.settled}};
    const std::filesystem::path target = std::filesystem::weakly_canonical(file);
    const std::string draft = fmt::format("{}.{}", target.string(), std::random_device()());
    if (!(std::ofstream(draft) << json.dump(2) << '\n' << std::flush)) {
      const std::string cause = std::generic_category().message(errno);
      std::filesystem::remove(draft);
      throw UsageError(cause);
    }
    std::filesystem::rename(draft, target);
  });
}

}  // namespace streamlap
