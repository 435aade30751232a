// streamlap_cuda._suite: the benchmark suite for a Python function. _suite.pyi describes it.
//
// The cases and their figures are the suite's own. Its runner is not used, because that takes over
// the process's signals and standard output.
#include "streamlap/suite.hpp"

#include <chrono>
#include <ctime>
#include <memory>

#include <fmt/format.h>

#include "launches.hpp"
#include "streamlap/detail/measure/grid.hpp"
#include "streamlap/detail/measure/workbench.hpp"
#include "streamlap/detail/results/console.hpp"
#include "streamlap/detail/results/csv.hpp"
#include "streamlap/detail/results/output_file.hpp"
#include "streamlap/detail/runner/failure.hpp"
#include "streamlap/detail/support/parallel.hpp"
#include "streamlap/detail/tune/differences.hpp"

namespace streamlap::python {
namespace {

// `arrays` hold the inputs, and the outputs that they should give.
class RecordedWorkload : public VerifiedWorkload {
 public:
  RecordedWorkload(Shape shape, HostArrays arrays, std::optional<double> share,
                   const FrameworkLaunch& launch)
      : shape_(std::move(shape)), arrays_(std::move(arrays)), share_(share), launch_(&launch) {}

  [[nodiscard]] Shape shape() const override { return shape_; }
  void launch(const Chunk& chunk, cudaStream_t stream) const override { (*launch_)(chunk, stream); }

  [[nodiscard]] std::optional<Tolerance> tuning_tolerance() const override {
    std::optional<Tolerance> widest;
    for (std::size_t index = 0; index < arrays_.size(); ++index) {
      const Array& array = shape_.arrays[index];
      if (array.role != Role::out || array.number == Number::exact) continue;
      const Tolerance own = rounding_of(index);
      const Tolerance others = widest.value_or(own);
      widest = {std::max(own.absolute, others.absolute), std::max(own.relative, others.relative)};
    }
    return widest;
  }

  void fill(const HostArrays& inputs) const override {
    for (std::size_t index = 0; index < arrays_.size(); ++index) {
      if (shape_.arrays[index].role == Role::in)
        parallel_copy(inputs[index].as<std::byte>(), arrays_[index].as<std::byte>());
    }
  }

  void verify(const HostArrays& /*inputs*/, const HostArrays& results) const override {
    for (std::size_t index = 0; index < arrays_.size(); ++index) {
      const Array& array = shape_.arrays[index];
      if (array.role != Role::out) continue;
      if (const auto offset =
              first_difference(arrays_[index].as<std::byte>(), results[index].as<std::byte>(),
                               array.number, rounding_of(index))) {
        throw std::runtime_error(fmt::format("{} differs from a plain call's in row {}", array.name,
                                             *offset / array.bytes));
      }
    }
  }

 private:
  [[nodiscard]] Tolerance rounding_of(std::size_t index) const {
    return tolerance_for(arrays_[index].as<std::byte>(), shape_.arrays[index].number,
                         Leeway::rounding(), share_);
  }

  Shape shape_;
  HostArrays arrays_;
  std::optional<double> share_;
  const FrameworkLaunch* launch_;
};

void add_cases(Suite& suite, const ProblemSpec& problem, const Shape& shape) {
  const auto shared = std::make_shared<const ProblemSpec>(problem);
  const Grid grid = pipeline_grid(shape, Coverage::every_schedule, suite.options());
  for (const PlanSpec& spec : grid.specs) {
    // A Python function cannot be captured.
    if (spec.schedule != Schedule::graph) suite.add_pipeline(shared, spec);
  }
  for (const Memory memory : grid.tuned) suite.add_tuned_pipeline(shared, memory);
  suite.add_kernel(problem);
}

class Benchmark {
 public:
  Benchmark(int device, bool trace, int repetitions, double min_seconds, const std::string& csv) try
      : options_{.devices = {device}, .trace = trace},
        repetitions_(repetitions),
        min_time_(std::chrono::duration<double>(min_seconds)),
        csv_(csv) {
    if (!csv_.empty()) OutputFile::require_writable(csv_);
  } catch (const UsageError& error) {
    PyErr_SetString(PyExc_OSError, error.what());
    throw nb::python_error();
  }

  std::tuple<std::string, std::string> run(
      const std::tuple<std::string, std::string, std::string, std::size_t>& name,
      const std::vector<Declaration>& declarations, const std::vector<PythonView>& arrays,
      std::size_t batch, std::optional<double> tolerance, nb::handle function,
      std::uintptr_t stream) const {
    return without_gil([&] {
      const DeviceScope scope(options_.devices.front());
      const Shape shape{.items = std::get<1>(arrays.front()).front(),
                        .arrays = arrays_of(declarations),
                        .mappable = false,
                        .batch = batch};
      const FrameworkLaunch launch(function, stream, shape.arrays);
      ProblemSpec problem;
      std::tie(problem.workload, problem.variant, problem.dtype, problem.size) = name;
      problem.make = [&] {
        return std::make_unique<RecordedWorkload>(shape, views_of(arrays), tolerance, launch);
      };
      Workbench bench(options_);
      Suite suite(bench);
      add_cases(suite, problem, shape);
      return run_all(suite.cases(), bench);
    });
  }

 private:
  std::tuple<std::string, std::string> run_all(const std::vector<Case>& cases,
                                               Workbench& bench) const {
    const RunInfo run = start_run(bench, options_.commit);
    std::ranges::for_each(bench.distortions(), warn);
    const auto file = csv_.empty() ? nullptr : std::make_unique<OutputFile>(csv_);
    std::string csv;
    const auto write = [&](const std::string& text) {
      csv += text;
      if (file) file->write(text);
    };
    ConsoleTable table(cases.size(), {});
    std::string console = table.heading(run);
    write(csv_header());
    for (const Case& benchmark : cases) {
      for (const Row& row : rows_of(benchmark, bench)) {
        write(csv_line(row, run));
        console += table.lines(row);
      }
    }
    if (file) file->commit();
    return {csv, console + table.summary()};
  }

  std::vector<Row> rows_of(const Case& benchmark, Workbench& bench) const try {
    const std::unique_ptr<Measurement> measurement = benchmark.set_up();
    std::vector<Row> rows;
    for (int repetition = 0; repetition < repetitions_; ++repetition) {
      Row& row = rows.emplace_back(Row{.id = benchmark.id, .repetition = repetition});
      repeat(*measurement, row);
      std::ranges::copy(bench.distortions(), std::back_inserter(row.figures.warnings));
    }
    return rows;
  } catch (const std::exception&) {
    if (!bench.usable()) throw;
    const Failure failure = current_failure();
    Row row{.id = benchmark.id, .repetition = 0};
    (failure.is_skip ? row.skipped : row.error) = failure.reason;
    return {row};
  }

  // The minimum time is by the wall clock, since a short kernel takes far longer to prepare.
  void repeat(Measurement& measurement, Row& row) const {
    const auto end = std::chrono::steady_clock::now() + min_time_;
    RunningMean time;
    RunningMean processor;
    row.iterations = 0;
    for (bool last = false; !last; ++*row.iterations) {
      last = *row.iterations >= 1 && std::chrono::steady_clock::now() >= end;
      measurement.prepare(last);
      const Microseconds before = thread_time();
      time.add(measurement.iterate());
      processor.add(thread_time() - before);
    }
    const Microseconds mean = time.take();
    row.real_us = mean.count();
    row.cpu_us = processor.take().count();
    row.figures = measurement.conclude(mean);
  }

  static Microseconds thread_time() {
    timespec now{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
  }

  Options options_;
  int repetitions_;
  Microseconds min_time_;
  std::filesystem::path csv_;
};

}  // namespace

NB_MODULE(_suite, module) {
  // NOLINTNEXTLINE(*-unnecessary-value-param): the macro's
  nb::class_<Benchmark>(module, "Benchmark")
      .def(nb::init<int, bool, int, double, const std::string&>())
      .def("run", &Benchmark::run, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
           nb::arg(), nb::arg());
  send_warnings_to(warn_in_python);
}

}  // namespace streamlap::python
