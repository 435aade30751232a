// Apart from the suite, so that a program with a runner of its own needs no Google Benchmark.
#include "streamlap/detail/measure/workbench.hpp"
#include "streamlap/detail/runner/command.hpp"
#include "streamlap/suite.hpp"

namespace streamlap {

int run_benchmarks(int argc, char** argv, const std::function<void(Suite&)>& define,
                   const std::string& commit) {
  return run_command(argc, argv, [&](Options& options) {
    if (options.commit.empty()) options.commit = commit;
    const auto bench = std::make_shared<Workbench>(options);
    Suite suite(*bench);
    define(suite);
    return Program{bench, suite.cases()};
  });
}

}  // namespace streamlap
