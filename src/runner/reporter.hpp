#pragma once

#include <functional>
#include <mutex>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "streamlap/detail/results/console.hpp"
#include "streamlap/detail/runner/session.hpp"

namespace streamlap {

// One format to one destination. A failed write abandons the session.
class Reporter : public benchmark::BenchmarkReporter {
 public:
  using Write = std::function<void(const std::string&)>;

  Reporter(std::string format, Write write, Session& session, RunInfo run, ConsoleTable table);

  bool ReportContext(const Context& context) override;
  void ReportRuns(const std::vector<Run>& runs) override;
  // Ends the output, once. It may be called from another thread, and leaves the output as it is if
  // a write is stuck.
  void Finalize() override;

 private:
  void report(const Run& run);
  std::string text_of(const Run& run);
  std::string take_json();
  void emit(const std::string& text);

  std::timed_mutex mutex_;
  std::string format_;
  Write write_;
  Session* session_;
  RunInfo run_;
  ConsoleTable table_;
  std::set<std::string> cases_with_repetitions_;
  std::ostringstream json_text_;
  benchmark::JSONReporter json_;
};

}  // namespace streamlap
