#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <tuple>

#include "streamlap/detail/tune/candidates.hpp"
#include "streamlap/detail/tune/tuner.hpp"
#include "streamlap/untyped_pipeline.hpp"

namespace streamlap {

// The tuning for runs that are alike: within a factor of four in size, and in the same kinds of
// memory.
struct Choice {
  Tuner tuner;
  // Of the run that the specs were made for.
  std::size_t traffic = 0;
  std::size_t items = 0;
  std::string saved_key;  // empty if it is not saved
  bool loaded = false;
  bool is_saved_for_good = false;
};

// A pipeline's choices, and the plans that it has made of them. A choice holds no buffer.
class Choices {
 public:
  Choices(const PipelineOptions& options, bool hurried) : options_(&options), hurried_(hurried) {}
  ~Choices();
  Choices(const Choices&) = delete;
  Choices& operator=(const Choices&) = delete;

  // A choice is saved under the pipeline's `longest` length.
  Choice& find(const Situation& situation, std::size_t longest);
  // Throws `Unsupported` if the spec cannot serve the shape. The same arguments give the same
  // object.
  std::shared_ptr<const Plan> plan(const Shape& shape, const PlanSpec& spec, const Places& places,
                                   Piece window);
  // After a run. Saves the choice if its tuning has ended.
  void record(Choice& choice, std::size_t candidate, Microseconds time, double size);

 private:
  using Key = std::tuple<Places, std::size_t, int, int, bool, bool, bool, bool>;
  struct MadePlan {
    PlanSpec asked;
    std::shared_ptr<const Plan> plan;
  };

  Choice make(const Situation& situation, std::size_t longest);
  void save(Choice& choice) const;

  const PipelineOptions* options_;
  bool hurried_;
  std::map<Key, Choice, std::less<>> choices_;
  std::list<MadePlan> plans_;  // the latest first
};

// All the bytes of `items` that a plan may have to move.
std::size_t bytes_in(const Shape& shape, std::size_t items);

}  // namespace streamlap
