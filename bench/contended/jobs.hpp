#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace streamlap::bench {

// How pageable memory crosses PCIe: by `cudaMemcpyAsync`, or through the library.
enum class Method : std::uint8_t { plain, staged };

// What a `contended` row times. Both methods do the same work on the same arrays.
class Job {
 public:
  virtual ~Job() = default;

  // Returns when the result has arrived.
  virtual void run(Method method) = 0;
  virtual void poison() = 0;
  // Throws `WrongResult`.
  virtual void verify() = 0;
};

enum class JobKind : std::uint8_t {
  upload,
  download,
  kernel_bound,  // both, round kernels that take far longer than either
};

std::unique_ptr<Job> make_job(JobKind kind, std::size_t bytes);

}  // namespace streamlap::bench
