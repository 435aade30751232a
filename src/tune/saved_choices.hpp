#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "streamlap/spec.hpp"

// A JSON file of choices, each under a text that says what it was made for.
namespace streamlap {

struct SavedChoice {
  PlanSpec spec;
  std::size_t items = 0;  // that it was timed on
  bool settled = true;    // else it is the best so far, and tuning goes on
};

// Tells apart any two shapes and places that could need different plans.
std::string describe(const Shape& shape, const Places& places);

// Empty if the file or the entry does not exist. The spec has no limits or devices. Throws
// `UsageError` for a file that is something else, so that it is never overwritten.
std::optional<SavedChoice> load_choice(const std::filesystem::path& file, const std::string& key);

// Keeps the other entries. A reader sees the old file or the new one. Throws `UsageError`.
void save_choice(const std::filesystem::path& file, const std::string& key,
                 const SavedChoice& choice);

}  // namespace streamlap
