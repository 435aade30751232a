#include "streamlap/errors.hpp"

#include <atomic>
#include <iostream>
#include <mutex>
#include <set>

#include "streamlap/detail/support/warnings.hpp"

namespace streamlap {
namespace {

std::atomic<void (*)(const std::string&)> warning_sink = nullptr;

}  // namespace

void send_warnings_to(void (*sink)(const std::string&)) { warning_sink = sink; }

void warn(const std::string& text) {
  if (const auto sink = warning_sink.load()) return sink(text);
  static std::mutex mutex;
  static std::set<std::string> said;
  const std::scoped_lock lock(mutex);
  if (said.insert(text).second) std::cerr << "warning: " << text << '\n';
}

}  // namespace streamlap
