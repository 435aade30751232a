#include "streamlap/untyped_pipeline.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include <fmt/format.h>

#include "streamlap/detail/pipeline/runtime.hpp"

namespace streamlap {
namespace {

Job with_every_array(const Shape& shape, Job job) {
  if (job.arrays.size() == shape.arrays.size()) return job;
  throw std::invalid_argument(fmt::format("the pipeline takes {} arrays, and was given {}",
                                          shape.arrays.size(), job.arrays.size()));
}

}  // namespace

UntypedPipeline::UntypedPipeline(std::size_t most_items, std::vector<Array> arrays,
                                 PipelineOptions options, StateMaker make_state) {
  const Shape longest{.items = most_items,
                      .arrays = std::move(arrays),
                      .scratch_per_item = options.scratch_per_item,
                      .scratch_per_chunk = options.scratch_per_chunk,
                      .mappable = options.mappable,
                      .replayable = options.replayable};
  runtime_ = std::make_unique<Runtime>(std::move(options), std::move(make_state));
  runtime_->declare(longest);
  if (std::ranges::none_of(longest.arrays, is_partitioned, &Array::role)) {
    throw std::invalid_argument("a pipeline needs an input or an output that gives it a length");
  }
  for (const Array& array : longest.arrays) {
    if (array.role == Role::partial && array.combine == nullptr)
      throw std::invalid_argument(fmt::format("reduction '{}' has no `combine`", array.name));
  }
}

UntypedPipeline::~UntypedPipeline() = default;
UntypedPipeline::UntypedPipeline(UntypedPipeline&&) noexcept = default;
UntypedPipeline& UntypedPipeline::operator=(UntypedPipeline&&) noexcept = default;

Counts UntypedPipeline::run(Job job) {
  return runtime_->run(with_every_array(longest_shape(), std::move(job)));
}
Frame UntypedPipeline::submit(Job job) {
  return runtime_->submit(with_every_array(longest_shape(), std::move(job)));
}
void UntypedPipeline::wait() { runtime_->wait(); }
const Shape& UntypedPipeline::longest_shape() const { return runtime_->longest(); }
const TuneReport& UntypedPipeline::report() const { return runtime_->report(); }

}  // namespace streamlap
