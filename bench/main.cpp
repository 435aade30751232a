#include "bench/contended/children.hpp"
#include "bench/families.hpp"
#include "streamlap_commit.hpp"

int main(int argc, char** argv) {
  using namespace streamlap::bench;
  if (argc == 2 && argv[1] == child_flag) run_as_child();
  const auto define = [](streamlap::Suite& suite) {
    if (suite.options().quick) return add_balanced_sum(suite);
    for (const auto add :
         {add_vector_sum, add_pixel_loss, add_box_filter, add_frames, add_fdtd, add_link, add_fills,
          add_timing, add_timing_mistakes, add_sync, add_concurrency, add_hazards, add_contended}) {
      add(suite);
    }
  };
  return streamlap::run_benchmarks(argc, argv, define, built_from_commit);
}
