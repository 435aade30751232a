#pragma once

#include <cstddef>
#include <filesystem>

namespace streamlap {

// The least that the machine, this process's cgroup or any above it has left, in bytes.
std::size_t available_host_memory(const std::filesystem::path& root = "/");

// Throws `Unsupported`, with both sizes, unless this much more can be had. Linux would grant it and
// then kill the process.
void require_host_memory(std::size_t bytes);

}  // namespace streamlap
