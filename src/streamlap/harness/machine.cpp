#include "streamlap/harness/machine.hpp"

#include <iostream>
#include <set>

namespace streamlap {

void warn(const std::string& text) {
  static std::set<std::string> said;
  if (said.insert(text).second) std::cerr << "warning: " << text << '\n';
}

}  // namespace streamlap
