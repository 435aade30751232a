// Uses every type that the manual of release 0.1 lists, and the members and functions that it
// shows, as it shows them. This only has to compile and link. Frozen: a change here needs an
// upgrade step in CHANGELOG.md.
#include <concepts>
#include <tuple>

#include <streamlap/benchmark.hpp>
#include <streamlap/streamlap.hpp>

// NOLINTBEGIN: names are used for their own sake.
using namespace streamlap;

template <class...>
constexpr bool exist = true;
template <class... Values>
void use(const Values&...) {}

static_assert(
    exist<In<int>, Out<int>, InOut<int>, Shared<int>, Packed<int>, InRows<int>, OutRows<int>,
          InOutRows<int>, Halo, Rows<int>, PackedSpan<int>, Launch, StreamInfo, After, Frame,
          Counts, PipelineOptions, UntypedPipeline, Job, FunctionWorkload>);
static_assert(exist<Workload, Shape, Array, Role, Number, Chunk, HostArray, HostArrays, Executor,
                    ExecutorOptions, PlanSpec, Schedule, Memory, Taper, Place, Places, Plan, Step,
                    StepKind, Mover, Lane, Transfer, Range, Space, Piece, TuneOptions, Tolerance,
                    TuneReport, Trial, MachineProfile>);
static_assert(exist<Suite, WorkloadCheck, VerifiedWorkload, ProblemSpec, Planner, Case, CaseId,
                    Measurement, Figures, RunningMean, RacePass, Options, ConsoleStyle, Coverage>);
static_assert(std::same_as<Span<int>, cuda::std::span<int>>);
static_assert(std::same_as<DeviceBuffer<int>, Buffer<int, DeviceMemory>>);
static_assert(std::same_as<PinnedBuffer<int>, Buffer<int, PinnedMemory>>);
static_assert(std::same_as<Owned<cudaGraph_t, cudaGraphDestroy>,
                           std::unique_ptr<CUgraph_st, Release<cudaGraphDestroy>>>);

template <class... Owners>
constexpr bool move_only = ((std::movable<Owners> && !std::copyable<Owners>) && ...);
static_assert(move_only<DeviceBuffer<int>, PinnedBuffer<int>, Stream, Event, TimedEvent,
                        BasicEvent<cudaEventBlockingSync>>);

template <class... Errors>
constexpr bool exceptions = (std::derived_from<Errors, std::exception> && ...);
static_assert(exceptions<CudaError, Unsupported, PlanError, UsageError, NoGpu, WrongResult>);

struct Half {
  unsigned short bits;
};
template <>
inline constexpr Number streamlap::number_of<Half> = Number::float16;

void arrays(cudaStream_t mine, const std::vector<float>& in, PinnedBuffer<float>& out,
            DeviceBuffer<Half>& both, Rows<float> rows) {
  Pipeline pipeline(
      100, In<float>("in", 2, Halo{1}), Out<float>("out"), InOut<Half>("both"),
      Shared<float>("table", 8), Packed<float>("kept", 2), InRows<float>("a", 4, Halo{1}),
      OutRows<float>("b", 4), InOutRows<float>("c", 4),
      PerStream([](StreamInfo info) { return std::pair(info.stream, info.largest_chunk); }),
      [](Launch at, Span<const float>, Span<float>, Span<Half>, Span<const float>,
         PackedSpan<float> kept, Rows<const float> a, Rows<float>, Rows<float>,
         std::pair<cudaStream_t, std::size_t>&, float) {
        use(at.stream, at.offset, at.count, at.total, at.scratch, at.mapped, at.before(Halo{1}));
        use(kept.values, *kept.count, a.first, a.count, a.width, a.pitch);
      },
      PipelineOptions{.frames_in_flight = 3,
                      .device_memory = 0,
                      .pinned_memory = 1 << 27,
                      .scratch_per_item = 0,
                      .scratch_per_chunk = 0,
                      .time_budget = std::chrono::milliseconds(120),
                      .tolerance = Tolerance{.absolute = 0, .relative = 1e-6},
                      .saved_choices = "choices.json",
                      .may_register = false,
                      .compares_outputs = true,
                      .mappable = true,
                      .replayable = false,
                      .window_bytes = 1 << 30});
  rows = Rows{rows.first, rows.count, rows.width, rows.pitch};
  Counts counts = pipeline.run(in, out, both, in, out, rows, rows, rows, 2.0F);
  Frame frame = pipeline.submit(After{mine}, in, out, both, in, out, rows, rows, rows, 2.0F);
  frame.precede(mine);
  if (frame.done()) counts = frame.wait();
  pipeline.wait();
  const TuneReport& report = pipeline.report();
  const FunctionWorkload workload = pipeline.workload(100, 2.0F);
  use(counts[0], describe(report), describe(report.chosen), report.trials, workload);
}

void untyped(const std::vector<Array>& declared, const HostArrays& given) {
  UntypedPipeline pipeline(100, declared, PipelineOptions{});
  const Job job{given, [](const Chunk&, cudaStream_t) {}};
  use(pipeline.run(job), pipeline.submit(job), pipeline.report());
  pipeline.wait();
}

void copies(DeviceBuffer<float>& device, std::vector<float>& host) {
  const Stream stream("mine");
  upload(device, host);
  upload(device, host, stream.get());
  download(host, device);
  download(host, device, stream.get());
  const Microseconds time = elapsed(TimedEvent(), TimedEvent());
  use(time, CudaError(cudaErrorUnknown, "a call").status() == cudaSuccess);
}

struct Own : VerifiedWorkload {
  Shape shape() const override {
    Shape shape{100, {{"in", Role::in, 4, 1}}};
    for (Role role :
         {Role::out, Role::in_out, Role::shared, Role::carried, Role::partial, Role::packed})
      shape.arrays.push_back({.name = "array", .role = role, .bytes = 4, .halo = 0});
    shape.waits_on_host = shape.replayable = false;
    return shape;
  }
  void launch(const Chunk& chunk, cudaStream_t) const override {
    use(chunk.offset, chunk.count, chunk.scratch, chunk.array<float>(0), chunk.produced(6));
  }
  std::shared_ptr<void> make_stream_state(const StreamInfo&) const override { return nullptr; }
  void finish(const HostArrays&) override {}
  void fill(const HostArrays&) const override {}
  void verify(const HostArrays&, const HostArrays& results) const override {
    expect_values("out", results[1].as<float>(), [](std::size_t) { return 1.0F; }, 1e-6);
  }
};

void executors(Own& workload, const std::vector<float>& light, std::vector<float>& shade) {
  Executor tuned(workload, tune(workload, {light, shade}));
  tuned.run({light, shade});

  TuneOptions options{.profile = read_profile("profile.json"), .devices = {0, 1}};
  options.profile = calibrate();
  options.may_register = true;
  const Executor spread(workload, tune(workload, {light, shade}, options), {.devices = {0, 1}});

  use(Schedule::serial, Schedule::depth, Schedule::breadth, Schedule::engines, Schedule::taper,
      Schedule::graph, Schedule::zero_copy, Schedule::paced, Schedule::movers, Schedule::pieces);
  use(Memory::pinned, Memory::pageable, Memory::mapped, Memory::registered, Memory::staged);
  const PlanSpec spec{
      .schedule = Schedule::engines, .memory = Memory::pinned, .streams = 3, .chunks = 8};
  if (!unsuitable(workload.shape(), spec).empty()) return;
  Plan plan = make_plan(workload.shape(), spec);
  plan.steps.pop_back();
  check_plan(plan);
  use(make_plan(workload.shape(), spec, Places{}));
}

struct OwnMeasurement : Measurement {
  void prepare(bool) override {}
  Microseconds iterate() override { return Microseconds(1); }
  Figures conclude(Microseconds) override { return {}; }
};

int main(int argc, char** argv) {
  return run_benchmarks(argc, argv, [](Suite& suite) {
    const WorkloadCheck check{.fill = [](const HostArrays&) {},
                              .verify = [](const HostArrays&, const HostArrays&) {}};
    const auto make = [](std::size_t) {
      return FunctionWorkload(Own().shape(), [](const Chunk&, cudaStream_t) {});
    };
    suite.add_workload("own", {100}, make, check);
    suite.add(
        {.id = {.family = "own"}, .set_up = [] { return std::make_unique<OwnMeasurement>(); }});
    use(ProblemSpec{.workload = "own", .make = [] { return std::make_unique<Own>(); }},
        Planner([](const Shape& shape) { return make_plan(shape, {}); }));
  });
}
// NOLINTEND
