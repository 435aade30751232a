#include "streamlap/detail/support/cores.hpp"

#include <algorithm>
#include <cctype>
#include <fstream>

#include <sched.h>

#include "streamlap/detail/support/cgroups.hpp"

namespace streamlap {
namespace {

// Version 2 has "max" for no quota, and version 1 has -1.
std::optional<std::size_t> quota_in(const std::filesystem::path& group) {
  long long quota = 0;
  long long period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return std::max(1LL, quota / period);
}

}  // namespace

Cores allowed_cores(pid_t thread) {
  cpu_set_t mask{};
  sched_getaffinity(thread, sizeof(mask), &mask);
  Cores cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &mask)) cores.push_back(core);
  }
  return cores;
}

bool keep_to(const Cores& cores, pid_t thread) {
  if (cores.empty()) return true;
  cpu_set_t mask{};
  for (const int core : cores) CPU_SET(core, &mask);
  return sched_setaffinity(thread, sizeof(mask), &mask) == 0;
}

std::size_t usable_cores() {
  static const std::optional<std::size_t> quota = quota_cores();
  return std::clamp<std::size_t>(allowed_cores().size(), 1, quota.value_or(SIZE_MAX));
}

std::optional<std::size_t> quota_cores(const std::filesystem::path& root) {
  std::optional<std::size_t> tightest;
  for (const std::filesystem::path& group : own_cgroups(root)) {
    if (const auto quota = quota_in(group)) tightest = std::min(*quota, tightest.value_or(*quota));
  }
  return tightest;
}

Cores cores_near(const std::string& pci_address, const std::filesystem::path& root) {
  std::string name = pci_address;
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  std::ifstream list(root / "sys/bus/pci/devices" / name / "local_cpulist");
  const Cores allowed = allowed_cores();
  Cores near;
  // Such as "0-15,32-47".
  for (int first = 0; list >> first; list.ignore()) {
    int last = first;
    if (list.peek() == '-') list.ignore() >> last;
    std::ranges::copy_if(allowed, std::back_inserter(near),
                         [&](int core) { return core >= first && core <= last; });
  }
  return near == allowed ? Cores{} : near;
}

CoreScope::CoreScope(const Cores& cores) : previous_(cores.empty() ? Cores{} : allowed_cores()) {
  keep_to(cores);
}

CoreScope::~CoreScope() { keep_to(previous_); }

}  // namespace streamlap
