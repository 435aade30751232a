#include "streamlap/detail/timing/tracer.hpp"

namespace streamlap {

std::vector<Trace> trace_passes(std::size_t /*passes*/, const std::function<void()>& /*work*/) {
  throw TracingUnavailable("this build has no CUPTI");
}

}  // namespace streamlap
