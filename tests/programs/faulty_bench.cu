#include <algorithm>
#include <cmath>
#include <cstdint>

#include "streamlap/plan.hpp"
#include "streamlap/suite.hpp"

// A user's benchmark with faults planted in it, to show that each is caught.
namespace {

using namespace streamlap;

enum class Fault : std::uint8_t {
  none,
  dropped_chunk,
  wrong_offset,
  nan,
  bad_launch,
  wrong_stream,
  illegal_address
};

constexpr std::size_t size = 4096;
constexpr std::size_t chunks = 4;
constexpr std::size_t nan_index = 2500;

__global__ void add_index(const float* in, float* out, std::size_t offset, std::size_t count,
                          bool with_nan) {
  for (std::size_t i = threadIdx.x; i < count; i += blockDim.x) {
    out[i] = with_nan && offset + i == nan_index ? NAN : in[i] + static_cast<float>(offset + i);
  }
}

struct Faulty : VerifiedWorkload {
  Fault fault;
  explicit Faulty(Fault planted) : fault(planted) {}

  [[nodiscard]] Shape shape() const override {
    return {size, {{"in", Role::in, sizeof(float)}, {"out", Role::out, sizeof(float)}}};
  }

  void launch(const Chunk& chunk, cudaStream_t stream) const override {
    if (fault == Fault::dropped_chunk && chunk.offset == size / 2) return;
    add_index<<<1, fault == Fault::bad_launch ? 5000 : 256, 0,
                fault == Fault::wrong_stream ? nullptr : stream>>>(
        chunk.array<float>(0), fault == Fault::illegal_address ? nullptr : chunk.array<float>(1),
        fault == Fault::wrong_offset ? 0 : chunk.offset, chunk.count, fault == Fault::nan);
  }

  void fill(const HostArrays& inputs) const override {
    for (float value = 0; float& in : inputs[0].as<float>()) in = value += 3;
  }

  void verify(const HostArrays& inputs, const HostArrays& results) const override {
    expect_values("out", results[1].as<float>(),
                  [&](std::size_t i) { return inputs[0].as<float>()[i] + static_cast<float>(i); });
  }
};

Suite::SharedProblem problem(const char* variant, Fault fault) {
  return std::make_shared<const ProblemSpec>(
      ProblemSpec{.workload = "faulty", .variant = variant, .size = size, .make = [fault] {
                    return std::make_unique<Faulty>(fault);
                  }});
}

Plan without_a_wait(const Shape& shape) {
  Plan plan = make_plan(shape, {Schedule::engines, Memory::pinned, engine_streams, chunks});
  plan.steps.erase(std::ranges::find(plan.steps, StepKind::wait, &Step::kind));
  return plan;
}

void define(Suite& suite) {
  const auto add = [&](const char* variant, Fault fault) {
    suite.add_pipeline(problem(variant, fault), {Schedule::depth, Memory::pinned, 2, chunks});
  };
  add("dropped_chunk", Fault::dropped_chunk);
  add("wrong_offset", Fault::wrong_offset);
  add("nan", Fault::nan);
  add("bad_launch", Fault::bad_launch);
  add("wrong_stream", Fault::wrong_stream);
  suite.add_pipeline(problem("missing_wait", Fault::none), "edited", Memory::pinned,
                     without_a_wait);
  add("sound", Fault::none);
  add("illegal_address", Fault::illegal_address);
  add("after_the_fault", Fault::none);
}

}  // namespace

int main(int argc, char** argv) { return run_benchmarks(argc, argv, define); }
