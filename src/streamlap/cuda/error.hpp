#pragma once

#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

#include <cuda_runtime_api.h>

namespace streamlap {

class CudaError : public std::runtime_error {
 public:
  CudaError(cudaError_t status, std::string_view action)
      : std::runtime_error(std::string(action) + ": " + cudaGetErrorString(status) + " (" +
                           cudaGetErrorName(status) + ")"),
        status_(status) {}

  [[nodiscard]] cudaError_t status() const { return status_; }

 private:
  cudaError_t status_;
};

inline void check(cudaError_t status, std::string_view action) {
  if (status == cudaSuccess) return;
  // The runtime remembers the error, and the next launch check would be blamed for it.
  static_cast<void>(cudaGetLastError());
  throw CudaError(status, action);
}

inline void check_launch(std::string_view kernel) { check(cudaGetLastError(), kernel); }

// Destructors cannot report a failure. One that matters is sticky, and the next call throws it.
template <auto destroy>
struct Release {
  void operator()(auto* handle) const noexcept {
    if (destroy(handle) != cudaSuccess) static_cast<void>(cudaGetLastError());
  }
};

template <class Handle, auto destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release<destroy>>;

}  // namespace streamlap
