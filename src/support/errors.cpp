#include "streamlap/errors.hpp"

#include <iostream>
#include <mutex>
#include <set>

namespace streamlap {

void warn(const std::string& text) {
  static std::mutex mutex;
  static std::set<std::string> said;
  const std::scoped_lock lock(mutex);
  if (said.insert(text).second) std::cerr << "warning: " << text << '\n';
}

}  // namespace streamlap
