#pragma once

#include <cstddef>
#include <iterator>
#include <map>

namespace streamlap {

// A value for every position from 0 up, stored as runs.
template <class T>
class IntervalMap {
 public:
  // Calls `visit(begin, end, value)` for each run within [begin, end). It may change the value.
  void for_each(std::size_t begin, std::size_t end, auto&& visit) {
    const auto last = split(end);
    for (auto run = split(begin); run != last; ++run) {
      visit(run->first, std::next(run)->first, run->second);
    }
  }

 private:
  auto split(std::size_t position) {
    return runs_.try_emplace(position, std::prev(runs_.upper_bound(position))->second).first;
  }

  std::map<std::size_t, T> runs_{{0, T{}}};
};

}  // namespace streamlap
