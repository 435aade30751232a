#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace streamlap {

using Cores = std::vector<int>;

// The calling thread's affinity mask.
Cores allowed_cores();

// How many threads can run at once: the affinity mask, cut down to the cgroup's quota.
std::size_t usable_cores();

// The tightest CPU quota of this process's cgroup and those above it, in whole cores.
std::optional<std::size_t> quota_cores(const std::filesystem::path& root = "/");

// The allowed cores on a PCI device's NUMA node; empty if that is unknown, or if they are all.
Cores cores_near(const std::string& pci_address, const std::filesystem::path& root = "/");

// Keeps the calling thread on these cores for a while. With none, it does nothing.
class CoreScope {
 public:
  explicit CoreScope(const Cores& cores);
  ~CoreScope();
  CoreScope(const CoreScope&) = delete;
  CoreScope& operator=(const CoreScope&) = delete;

 private:
  Cores previous_;
};

}  // namespace streamlap
