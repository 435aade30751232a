#include "streamlap/detail/runner/reporter.hpp"

#include <utility>

#include "streamlap/detail/results/csv.hpp"

namespace streamlap {

Reporter::Reporter(std::string format, Write write, Session& session, RunInfo run,
                   ConsoleTable table)
    : format_(std::move(format)),
      write_(std::move(write)),
      session_(&session),
      run_(std::move(run)),
      table_(std::move(table)) {
  json_.SetOutputStream(&json_text_);
}

bool Reporter::ReportContext(const Context& context) {
  const std::scoped_lock lock(mutex_);
  if (format_ == "json") {
    json_.ReportContext(context);
    emit(take_json());
  } else {
    emit(format_ == "csv" ? csv_header() : table_.heading(run_));
  }
  return true;
}

void Reporter::ReportRuns(const std::vector<Run>& runs) {
  const std::scoped_lock lock(mutex_);
  for (const Run& run : runs) {
    const std::string& name = run.run_name.function_name;
    if (run.aggregate_name.empty()) {
      cases_with_repetitions_.insert(name);
    } else if (run.aggregate_name == "mean" && !cases_with_repetitions_.contains(name)) {
      // Asked for aggregates only, Google Benchmark leaves out even the repetitions that failed.
      for (const Run& left_out : session_->left_out_of(run)) report(left_out);
    }
    report(run);
  }
}

void Reporter::Finalize() {
  const std::unique_lock lock(mutex_, std::chrono::milliseconds(200));
  if (!lock) return;
  if (format_ == "console") emit(table_.summary());
  if (format_ == "json") {
    json_.Finalize();
    emit(take_json());
  }
  write_ = nullptr;
}

void Reporter::report(const Run& run) {
  if (session_->has_outcome(run)) emit(text_of(run));
}

std::string Reporter::text_of(const Run& run) {
  if (format_ == "json") {
    json_.ReportRuns({run});
    return take_json();
  }
  const Row row = session_->row_of(run);
  if (row.aggregate == "cv") return "";  // a ratio, which does not belong in a column of times
  if (format_ == "console") return table_.lines(row);
  // The CSV has one row a repetition. Aggregates stand in only where those were turned off.
  const bool redundant = !row.aggregate.empty() && cases_with_repetitions_.contains(row.id.name());
  return redundant ? "" : csv_line(row, run_);
}

std::string Reporter::take_json() {
  std::string text = json_text_.str();
  json_text_.str("");
  return text;
}

void Reporter::emit(const std::string& text) {
  try {
    if (write_) write_(text);
  } catch (const std::exception& error) {
    write_ = nullptr;
    session_->abandon(error.what());
  }
}

}  // namespace streamlap
