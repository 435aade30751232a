#pragma once

#include <cstddef>
#include <string>

// What differs between a real GPU and the fake one, for the tests that run on both.
namespace streamlap::testing {

void begin_test();
// Leaks and misuse that only the fake can see; empty if there were none.
std::string faults_of_test();

// A figure that grows when the GPU's resources leak.
std::size_t resources_held();

}  // namespace streamlap::testing
