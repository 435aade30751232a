#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "streamlap/detail/model/fit.hpp"

namespace streamlap {

// Times some short pipelines of a kernel that only copies, in at least 8 MiB of pinned memory.
std::vector<Observation> time_sample_pipelines(std::span<std::byte> pinned, Microseconds kernel);

// Each plan with its median time, from several results of the above.
std::vector<Observation> median_of_passes(const std::vector<std::vector<Observation>>& passes);

}  // namespace streamlap
