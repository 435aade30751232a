#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <fstream>
#include <iostream>
#include <thread>
#include <utility>

#include <unistd.h>

#include "streamlap/detail/runner/command.hpp"
#include "streamlap/errors.hpp"

// The harness with scripted cases and no GPU, for the tests of the command line.
namespace {

using namespace streamlap;

struct FakeMachine : Machine {
  bool context_lost = false;

  void open(RunInfo& run) override {
    if (std::getenv("FAKE_NO_GPU") != nullptr) throw NoGpu("no usable GPU: none was faked");
    run.gpu = "Fake, \"GPU\"";
  }
  std::vector<std::string> distortions() override { return {"nothing here is real"}; }
  bool usable() override { return !context_lost; }
  std::string calibration_json() override { return "{}"; }
};

class Scripted : public Measurement {
 public:
  explicit Scripted(std::function<void(Figures&)> script) : script_(std::move(script)) {}

  void prepare(bool last) override { poisoned_ = last; }
  Microseconds iterate() override { return Microseconds(12345.678901234); }
  Figures conclude(Microseconds mean) override {
    if (!poisoned_) throw std::logic_error("the last iteration was not announced");
    Figures figures{.verified = 1, .limit = "h2d"};
    figures.set_floor(mean / 2, mean);
    script_(figures);
    return figures;
  }

 private:
  std::function<void(Figures&)> script_;
  bool poisoned_ = false;
};

Case scripted(const char* workload, const char* variant,
              const std::function<void(Figures&)>& script) {
  return {.id = {"pipeline", workload, variant, "depth", "pinned", "", 4096, {}, 2, 4},
          .set_up = [script] { return std::make_unique<Scripted>(script); }};
}

Case rerunnable(const char* variant, const std::function<bool(RacePass)>& right) {
  Case pipeline = scripted("rerun", variant, [](Figures&) {});
  pipeline.rerun = [right](RacePass pass) {
    if (!right(pass)) throw std::runtime_error("wrong result at index 3");
  };
  return pipeline;
}

// Like a timer's error: its readings add up to no time at all.
class Instant : public Measurement {
 public:
  Microseconds iterate() override {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return Microseconds(0.001);
  }
  Figures conclude(Microseconds /*mean*/) override { return {.registers = ++conclusions_}; }

 private:
  double conclusions_ = 0;
};

// Its iteration sleeps, or waits for a thread that takes 20 ms of CPU time.
class Waiting : public Measurement {
 public:
  explicit Waiting(bool for_work) : for_work_(for_work) {}

  void prepare(bool /*last*/) override { work(); }
  Microseconds iterate() override {
    const auto start = std::chrono::steady_clock::now();
    for_work_ ? std::thread(work).join()
              : std::this_thread::sleep_for(std::chrono::milliseconds(20));
    return std::chrono::steady_clock::now() - start;
  }
  Figures conclude(Microseconds /*mean*/) override { return {}; }

 private:
  static void work() {
    const std::clock_t end = std::clock() + (CLOCKS_PER_SEC / 50);
    while (std::clock() < end) {
    }
  }

  bool for_work_;
};

bool has_fault(std::string_view fault) {
  const char* faults = std::getenv("FAKE_FAULT");
  return faults != nullptr && std::string_view(faults).find(fault) != std::string_view::npos;
}

// One side of `streamlap versus`. It takes 1 ms, or more where FAKE_FAULT slows it, and appends its
// process's number to the file FAKE_LOG at each iteration. The fault `long` shows only on the
// clock.
class Rival : public Measurement {
 public:
  explicit Rival(const std::string& variant) {
    if (has_fault(variant)) fault_ = variant;
    if (fault_ == "memory") throw Unsupported("needs 1 PiB of device memory");
    std::cout << "{ no answer" << std::flush;
  }

  void prepare(bool last) override { poisoned_ = last; }
  Microseconds iterate() override {
    if (fault_ == "crash") static_cast<void>(std::raise(SIGSEGV));
    std::this_thread::sleep_for(std::chrono::milliseconds(fault_ == "hang" ? 600'000 : 1));
    if (fault_ == "long") std::this_thread::sleep_for(std::chrono::milliseconds(10));
    if (const char* log = std::getenv("FAKE_LOG"))
      std::ofstream(log, std::ios::app) << getpid() << '\n';
    return Microseconds(fault_.empty() || fault_ == "long" ? 1000 : 1020);
  }
  Figures conclude(Microseconds /*mean*/) override {
    if (!poisoned_ || fault_ == "wrong") throw std::runtime_error("wrong result at index \xff");
    return {.streams = 2,
            .chunks = fault_ == "plan" ? 2 : 4,
            .kernel_alone_us = fault_ == "kernel" ? 320 : 300,
            .h2d_busy_us = fault_ == "link" ? 920 : 900,
            .overlap = fault_ == "overlap" ? 0.5 : 0.9};
  }

 private:
  std::string fault_;
  bool poisoned_ = false;
};

// Its time follows the machine's profile. The fault `calibration` reads the link as half as fast.
class Calibrated : public Measurement {
 public:
  explicit Calibrated(Machine& machine) {
    std::optional<MachineProfile>& profile = machine.known_profile();
    if (!profile) {
      const double gbps = has_fault("calibration") ? 25 : 50;
      profile = {"Fake", 2, gbps, gbps, gbps, gbps, gbps, gbps, gbps};
      label_ = "calibrated";
    }
    time_ = Microseconds(transfer_us(mebi, profile->h2d_gbps));
  }

  Microseconds iterate() override { return time_; }
  Figures conclude(Microseconds /*mean*/) override { return {.label = label_}; }

 private:
  Microseconds time_{};
  std::string label_;
};

// Two problems with three rows each. As in the real harness, one problem lives at a time, and
// FAKE_LOG gets a line for each that is set up.
void add_shared_problems(std::vector<Case>& cases) {
  const auto live = std::make_shared<std::string>();
  for (const char* problem : {"one", "two"}) {
    const auto load = [=] {
      const char* log = std::getenv("FAKE_LOG");
      if (std::exchange(*live, problem) != problem && log != nullptr)
        std::ofstream(log, std::ios::app) << getpid() << ':' << problem << '\n';
    };
    for (const char* variant : {"steady", "link", "kernel"}) {
      cases.push_back({.id = {"shared", problem, variant},
                       .set_up = [variant] { return std::make_unique<Rival>(variant); },
                       .load = load});
    }
  }
}

// These run only when a filter asks for them.
std::vector<Case> spare_cases(Machine& machine) {
  const auto nothing = [](Figures&) {};
  std::vector<Case> cases{
      scripted("spare", "unlisted", nothing),
      scripted("twin", "same", [](Figures& figures) { figures.label = "first"; }),
      scripted("twin", "same", [](Figures& figures) { figures.label = "second"; }),
      scripted("odd", "a+b(", nothing),
      scripted("counts", "calls",
               [calls = 0](Figures& figures) mutable {
                 figures.registers = std::pow(2, calls);
                 figures.limit = std::to_string(calls++);
               }),
      {.id = {"timing", "instant"},
       .set_up = [] { return std::make_unique<Instant>(); },
       .iterations = 3},
      {.id = {"cores", "asleep"}, .set_up = [] { return std::make_unique<Waiting>(false); }},
      {.id = {"cores", "at_work"}, .set_up = [] { return std::make_unique<Waiting>(true); }},
      {.id = {"paced", "own_time"},
       .set_up = scripted("", "", nothing).set_up,
       .default_seconds = 0.1},
      {.id = {"stuck", "set_up"}, .set_up = [] {
         std::cerr << "setting up\n";
         std::this_thread::sleep_for(std::chrono::minutes(10));
         return std::make_unique<Instant>();
       }}};
  for (const char* variant : {"kernel", "link", "overlap", "plan", "memory", "crash", "hang",
                              "wrong", "long", "steady"}) {
    cases.push_back({.id = {"rival", variant},
                     .set_up = [variant] { return std::make_unique<Rival>(variant); }});
  }
  cases.push_back({.id = {"rival", "calibration"},
                   .set_up = [&machine] { return std::make_unique<Calibrated>(machine); }});
  add_shared_problems(cases);
  for (Case& spare : cases) spare.on_request = true;
  return cases;
}

Program define(Options& /*options*/) {
  const auto machine = std::make_shared<FakeMachine>();
  Program program{
      machine,
      {scripted("first", "fails",
                [](Figures&) { throw std::runtime_error("wrong result at index 7,\n\"quoted\""); }),
       scripted("good", "sparse", [](Figures&) {}),
       scripted("good", "rich",
                [](Figures& figures) {
                  figures.overlap = 0.25;
                  figures.label = "=1+1";
                }),
       scripted("late", "fails",
                [calls = 0](Figures&) mutable {
                  if (++calls == 3) throw std::runtime_error("failed late");
                }),
       scripted("huge", "skipped", [](Figures&) { throw Unsupported("needs 1 PiB"); }),
       scripted("fatal", "interrupt", [](Figures&) { static_cast<void>(std::raise(SIGINT)); }),
       scripted("fatal", "crash", [](Figures&) { static_cast<void>(std::raise(SIGKILL)); }),
       scripted("fatal", "context",
                [machine](Figures&) {
                  machine->context_lost = true;
                  throw std::runtime_error("illegal address");
                }),
       scripted("good", "last", [](Figures&) {}),
       rerunnable("sound",
                  [](RacePass pass) {
                    return (pass == RacePass::serialised) ==
                           (std::getenv("CUDA_LAUNCH_BLOCKING") != nullptr);
                  }),
       rerunnable("racy", [](RacePass pass) { return pass != RacePass::delayed; }),
       rerunnable("broken", [](RacePass) { return false; })}};
  std::ranges::copy(spare_cases(*machine), std::back_inserter(program.cases));
  return program;
}

}  // namespace

int main(int argc, char** argv) { return run_command(argc, argv, define); }
