// The library's staging beside plain copies, on a machine that has other things to do.
#include <set>

#include <fmt/format.h>

#include "bench/contended/conditions.hpp"
#include "bench/families.hpp"
#include "streamlap/detail/cuda/nvtx.hpp"
#include "streamlap/detail/measure/workbench.hpp"
#include "streamlap/detail/staging/copy_routes.hpp"

namespace streamlap::bench {
namespace {

// The library times its own calls, and needs this long to notice what has changed.
constexpr std::chrono::milliseconds time_to_adapt(30);

using MakeCondition = std::function<std::unique_ptr<Condition>(JobKind, std::size_t bytes)>;

struct Scenario {
  const char* name;
  MakeCondition make_condition;
  std::set<std::size_t> sizes;
  JobKind job = JobKind::upload;
  int turns = 5;
  bool slow_to_set_up = false;  // so that the full sweep adds no sizes
  bool on_request = false;
};

// An iteration is a turn, and its time is that of one run. A staged row's turns alternate with
// turns of plain copies.
class ContendedMeasurement : public Measurement {
 public:
  ContendedMeasurement(Workbench& bench, const Scenario& scenario, Method method, std::size_t bytes)
      : bench_(&bench), method_(method) {
    bench.release_cold_timer();
    bytes_h2d_ = scenario.job == JobKind::download ? 0 : bytes;
    bytes_d2h_ = scenario.job == JobKind::upload ? 0 : bytes;
    job_ = make_job(scenario.job, bytes);
    const NvtxRange range("warm-up");
    // What the library sets up once for the process must not be fitted to this row's condition.
    job_->run(method);
    condition_ = scenario.make_condition(scenario.job, bytes);
    // A route that lost under another row's condition would not be tried again in this row's time.
    forget_routes();
    const auto adapted = std::chrono::steady_clock::now() + time_to_adapt;
    do {
      untimed_turn(method);
    } while (method == Method::staged && std::chrono::steady_clock::now() < adapted);
    bench.expect_contention(true);
  }
  ~ContendedMeasurement() override { bench_->expect_contention(false); }

  void prepare(bool last) override {
    const NvtxRange range("baselines");
    if (method_ == Method::staged) plain_.add(untimed_turn(Method::plain).run);
    if (const auto time = condition_->gpu_load_alone()) load_alone_.add(*time);
    if (last) job_->poison();
    condition_->prepare(method_);
  }

  void prepare_for_time_only() override { condition_->prepare(method_); }

  Microseconds iterate() override {
    const NvtxRange range("timed iteration");
    const Turn turn = condition_->take_turn(*job_, method_);
    if (turn.gpu_load) load_beside_.add(*turn.gpu_load);
    return turn.run;
  }

  Figures conclude(Microseconds mean) override {
    const NvtxRange range("verification");
    job_->verify();
    Figures figures{.bytes_h2d = static_cast<double>(bytes_h2d_),
                    .bytes_d2h = static_cast<double>(bytes_d2h_),
                    .verified = 1,
                    .bytes_per_second = per_second(bytes_h2d_ + bytes_d2h_, mean)};
    if (!plain_.empty()) figures.set_serial(plain_.take(), mean);
    if (!load_alone_.empty()) {
      const double speed = load_alone_.take() / load_beside_.take();
      figures.compute_speed = speed;
      figures.label = fmt::format("the other stream keeps {:.2f} of its speed", speed);
    }
    return figures;
  }

 private:
  Turn untimed_turn(Method method) {
    condition_->prepare(method);
    return condition_->take_turn(*job_, method);
  }

  Workbench* bench_;
  Method method_;
  std::size_t bytes_h2d_ = 0;
  std::size_t bytes_d2h_ = 0;
  std::unique_ptr<Job> job_;
  std::unique_ptr<Condition> condition_;
  RunningMean plain_;
  RunningMean load_alone_;
  RunningMean load_beside_;
};

MakeCondition for_any_job(std::unique_ptr<Condition> (*make)()) {
  return [make](JobKind /*job*/, std::size_t /*bytes*/) { return make(); };
}

Scenario shared_gpu(const char* name, std::size_t count, bool on_request) {
  return {.name = name,
          .make_condition = std::bind_front(processes, count),
          .sizes = {8 * mebi},
          .turns = 10,
          .slow_to_set_up = true,
          .on_request = on_request};
}

std::vector<Scenario> scenarios() {
  const MakeCondition alone = for_any_job([] { return std::make_unique<Condition>(); });
  return {
      {"alone", alone, {4 * kibi, 64 * kibi}},
      {"after_idle", for_any_job(after_idle), {256 * kibi, 8 * mebi}},
      {"two_cores", for_any_job(two_cores), {8 * mebi}},
      {"busy_cores", for_any_job(busy_cores), {8 * mebi}},
      {.name = "kernel_bound",
       .make_condition = alone,
       .sizes = {32 * mebi},
       .job = JobKind::kernel_bound,
       .slow_to_set_up = true},
      shared_gpu("processes_2", 2, true),
      shared_gpu("processes_4", 4, false),
      shared_gpu("processes_8", 8, true),
      {.name = "full_gpu",
       .make_condition = for_any_job(full_gpu),
       .sizes = {8 * mebi},
       .turns = 3},
      {.name = "matrix_products",
       .make_condition = for_any_job(matrix_products),
       .sizes = {512 * mebi},
       .turns = 3,
       .slow_to_set_up = true},
  };
}

void add_scenario(Suite& suite, const Scenario& scenario) {
  for (const std::size_t bytes : suite.sizes_or({scenario.sizes.begin(), scenario.sizes.end()})) {
    for (const Method method : {Method::plain, Method::staged}) {
      CaseId id{.family = "contended",
                .workload = scenario.name,
                .memory = method == Method::staged ? "staged" : "pageable",
                .size = bytes};
      if (scenario.job == JobKind::download) id.axes = {"direction:d2h"};
      suite.add({.id = id,
                 .set_up =
                     [=, bench = &suite.bench()] {
                       return std::make_unique<ContendedMeasurement>(*bench, scenario, method,
                                                                     bytes);
                     },
                 .iterations = scenario.turns,
                 // A staged row times plain copies too.
                 .on_request = scenario.on_request || method == Method::plain});
    }
  }
}

}  // namespace

void add_contended(Suite& suite) {
  const bool full_sweep = suite.options().full_sweep;
  for (Scenario& scenario : scenarios()) {
    if (full_sweep && !scenario.slow_to_set_up)
      scenario.sizes.insert({4 * kibi, 64 * kibi, 256 * kibi, mebi, 8 * mebi, 64 * mebi});
    add_scenario(suite, scenario);
    if (full_sweep && scenario.job == JobKind::upload) {
      scenario.job = JobKind::download;
      add_scenario(suite, scenario);
    }
  }
}

}  // namespace streamlap::bench
