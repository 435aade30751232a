#pragma once

#include <cstddef>
#include <vector>

#include <gmock/gmock.h>

#include "streamlap/executor.hpp"
#include "streamlap/verified_workload.hpp"

namespace streamlap::testing {

// Skipped, with the cause, where there is neither a GPU nor the fake one.
class GpuTest : public ::testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;
};

using Bytes = std::vector<std::byte>;

// Both throw unless the results are right, and return the last array.

// One launch. Each array is an allocation of its exact size, so that memcheck sees any overrun.
Bytes run_whole(VerifiedWorkload& workload);
// From poisoned memory, after a first run.
Bytes run_planned(std::unique_ptr<VerifiedWorkload> workload, const PlanSpec& spec);

// One of each schedule and memory, with rings and two devices among them.
std::vector<PlanSpec> assorted_specs(const Shape& shape);

}  // namespace streamlap::testing
