#include "streamlap/detail/machine/machine.hpp"

#include <array>
#include <ctime>
#include <random>

#include <fmt/chrono.h>
#include <unistd.h>

namespace streamlap {

RunInfo start_run(Machine& machine, const std::string& commit) {
  const std::tm now = fmt::gmtime(std::time(nullptr));
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  RunInfo run{.run_id = fmt::format("{:%Y%m%dT%H%M%S}-{:08x}", now, std::random_device()()),
              .started = fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", now),
              .host = host.data(),
              .commit = commit};
  machine.open(run);
  return run;
}

}  // namespace streamlap
