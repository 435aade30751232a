#pragma once

#include <nvtx3/nvtx3.hpp>

namespace streamlap {

struct NvtxDomain {
  static constexpr const char* name = "streamlap";
};

using NvtxRange = nvtx3::scoped_range_in<NvtxDomain>;

}  // namespace streamlap
