#pragma once

#include <string>

#include "streamlap/detail/timing/intervals.hpp"

namespace streamlap {

// A Chrome trace with a track for each stream, in the PyTorch profiler's categories.
std::string chrome_trace(const Trace& trace, const std::string& case_name);

// The case's name in characters that any file system takes.
std::string timeline_file_name(std::string case_name);

}  // namespace streamlap
