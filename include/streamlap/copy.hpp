#pragma once

#include <cstddef>
#include <vector>

#include "streamlap/frame.hpp"
#include "streamlap/shape.hpp"

// Copies between host memory and the current device, near PCIe's speed from pageable memory too.
// They begin when the earlier work on `stream` is done. Any thread may call them. They throw
// `std::invalid_argument` if the lengths differ, or if an array is not where it
// should be; managed memory serves at both ends. The host array may be a view (view.hpp).
namespace streamlap {

struct Copy {
  HostArray to;
  HostArray from;
};

// These return when the bytes have arrived. A list goes as one transfer.
void upload(const HostArray& device, const HostArray& host, cudaStream_t stream = nullptr);
void download(const HostArray& host, const HostArray& device, cudaStream_t stream = nullptr);
void upload(const std::vector<Copy>& copies, cudaStream_t stream = nullptr);
void download(const std::vector<Copy>& copies, cudaStream_t stream = nullptr);

// These return at once, and later work on `stream` follows them, as with `cudaMemcpyAsync` on
// pinned memory. Only a scatter waits for the stream first, to check its indices.
Frame upload_async(const std::vector<Copy>& copies, cudaStream_t stream = nullptr);
Frame download_async(const std::vector<Copy>& copies, cudaStream_t stream = nullptr);

// For prefetching: it follows the work that is on `after` now, and runs on `stream`, beside the
// work that `after` gets later. Its staging may begin while earlier copies on `stream` are still
// going.
Frame upload_beside(const std::vector<Copy>& copies, cudaStream_t after, cudaStream_t stream);

inline Frame upload_async(const HostArray& device, const HostArray& host,
                          cudaStream_t stream = nullptr) {
  return upload_async({Copy{device, host}}, stream);
}
inline Frame download_async(const HostArray& host, const HostArray& device,
                            cudaStream_t stream = nullptr) {
  return download_async({Copy{host, device}}, stream);
}

// The most threads that stage pageable memory for each device, a waiting caller included. 0 leaves
// it to STREAMLAP_THREADS, or else to the usable cores, up to 16.
void set_staging_threads(std::size_t threads);

}  // namespace streamlap
