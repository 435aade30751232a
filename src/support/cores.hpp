#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <sys/types.h>

namespace streamlap {

using Cores = std::vector<int>;

// A thread's affinity mask; 0 is the calling thread.
Cores allowed_cores(pid_t thread = 0);

// Sets it, unless there are no cores. If that fails it gives false, and `errno` says why.
bool keep_to(const Cores& cores, pid_t thread = 0);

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
