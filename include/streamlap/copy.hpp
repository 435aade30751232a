#pragma once

#include <cuda_runtime_api.h>

#include "streamlap/shape.hpp"

// Plain copies between host memory and the current device, at the link's speed from ordinary memory
// too. They begin when the earlier work on `after` is done, and return when the bytes have arrived.
// Any thread may call them. The first large copy sets up threads and at most 33 MiB of pinned
// memory for the device, which last as long as the process. They throw `std::invalid_argument` if
// the lengths differ, if an array has gaps, or if either is not where it should be.
namespace streamlap {

void upload(const HostArray& device, const HostArray& host, cudaStream_t after = nullptr);
void download(const HostArray& host, const HostArray& device, cudaStream_t after = nullptr);

}  // namespace streamlap
