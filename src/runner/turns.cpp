#include "streamlap/detail/runner/turns.hpp"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <iostream>
#include <set>
#include <system_error>

#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <sched.h>
#include <unistd.h>

#include "streamlap/detail/results/columns.hpp"
#include "streamlap/detail/runner/failure.hpp"
#include "streamlap/detail/support/cores.hpp"

namespace streamlap {
namespace {

using nlohmann::json;

constexpr int protocol = 2;

// Keeps standard output for itself, so that nothing that a workload prints is taken for an answer.
class Answers {
 public:
  Answers() : descriptor_(dup(STDOUT_FILENO)) { dup2(STDERR_FILENO, STDOUT_FILENO); }
  ~Answers() { close(descriptor_); }
  Answers(const Answers&) = delete;
  Answers& operator=(const Answers&) = delete;

  void send(const std::string& line) const {
    if (dprintf(descriptor_, "%s\n", line.c_str()) < 0)
      throw std::system_error(errno, std::generic_category(), "cannot write standard output");
  }

 private:
  int descriptor_;
};

std::string as_line(const json& answer) {
  return answer.dump(-1, ' ', false, json::error_handler_t::replace);
}

// Pinning moves the thread at once. It is released again, as threads that it starts would inherit
// the pin.
void move_to_cpu(int cpu) {
  const Cores allowed = allowed_cores();
  if (std::ranges::find(allowed, cpu) == allowed.end()) return;
  const CoreScope pinned({cpu});
}

class Side {
 public:
  Side(const std::vector<Case>& cases, Machine& machine) : cases_(&cases), machine_(&machine) {}

  json answer(const std::string& request) try {
    const json words = json::parse(request);
    const auto verb = words.at("do").get<std::string>();
    if (verb == "load")
      return load(words.at("name").get<std::string>(), words.value("profile", json()));
    if (case_ != nullptr && !live_ && verb == "open") return open();
    if (live_ && verb == "turn") {
      return turn(Microseconds(words.at("us").get<double>()), words.at("cpu").get<int>(),
                  words.at("discard").get<bool>());
    }
    if (live_ && verb == "finish") return finish();
    if (finished_ && verb == "close") return close(words.at("verified").get<Digests>());
    throw UsageError(fmt::format("'{}' is no request, or is out of order", request));
  } catch (...) {
    const Failure failure = current_failure();
    end_case();
    return {{failure.is_skip ? "skipped" : "error", failure.reason}};
  }

 private:
  using Digests = std::set<std::uint64_t>;

  void end_case() {
    live_.reset();
    case_ = nullptr;
    finished_ = false;
    all_turns_ = {};
  }

  json load(const std::string& name, const json& profile) {
    end_case();
    if (!profile.is_null()) machine_->known_profile() = parse_profile(profile.dump());
    const auto found =
        std::ranges::find(*cases_, name, [](const Case& each) { return each.id.name(); });
    if (found == cases_->end()) throw UsageError(fmt::format("there is no case '{}'", name));
    case_ = &*found;
    if (case_->load) case_->load();
    return json::object();
  }

  json open() {
    live_ = case_->set_up();
    return json::object();
  }

  Microseconds iterate() {
    live_->prepare_for_time_only();
    const Microseconds time = live_->iterate();
    all_turns_.add(time);
    return time;
  }

  // By the wall clock, since a reading need not say how long its iteration took.
  json turn(Microseconds length, int cpu, bool discards_one) {
    move_to_cpu(cpu);
    // It pays for the switch from the other process's context, and refills the caches.
    if (discards_one) iterate();
    const auto start = std::chrono::steady_clock::now();
    RunningMean time;
    while (time.empty() || std::chrono::steady_clock::now() - start < length) time.add(iterate());
    return {{"us", time.take().count()}, {"cpu", sched_getcpu()}};
  }

  json finish() {
    live_->prepare(true);
    all_turns_.add(live_->iterate());
    finished_ = true;
    return json::object();
  }

  json close(Digests verified) {
    Digests& known = machine_->verified().known;
    known = std::move(verified);
    std::vector<std::string> warnings = machine_->distortions();
    const Figures figures = live_->conclude(all_turns_.take());
    end_case();
    std::ranges::copy(figures.warnings, std::back_inserter(warnings));
    json numbers = json::object();
    for (const auto& [name, member] : counters) {
      if (const auto value = figures.*member) numbers[name] = *value;
    }
    const std::optional<MachineProfile>& profile = machine_->known_profile();
    return {{"figures", numbers},
            {"label", figures.label},
            {"warnings", warnings},
            {"verified", known},
            {"profile", profile ? json::parse(to_json(*profile)) : json()}};
  }

  const std::vector<Case>* cases_;
  Machine* machine_;
  const Case* case_ = nullptr;
  std::unique_ptr<Measurement> live_;
  bool finished_ = false;
  RunningMean all_turns_;
};

}  // namespace

void take_turns(const std::vector<Case>& cases, Machine& machine) {
  const Answers answers;
  RunInfo run;
  machine.open(run);
  const json context{
      {"gpu", run.gpu}, {"gpu_uuid", run.gpu_uuid}, {"driver", run.driver}, {"cuda", run.cuda}};
  // On a line of its own, whatever the program has printed so far.
  answers.send(fmt::format("\n{{\"turns\":{},\"context\":{}}}", protocol, as_line(context)));
  Side side(cases, machine);
  for (std::string request; std::getline(std::cin, request);)
    answers.send(as_line(side.answer(request)));
}

}  // namespace streamlap
