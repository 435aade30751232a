#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "streamlap/detail/staging/staged_work.hpp"

namespace streamlap {

// The ways for a pageable array to cross PCIe. The driver's own staging wins where cores are scarce
// or asleep.
enum class Route : std::uint8_t { engines, kernel, driver };

// Only a kernel gains from narrow bytes, and the driver cannot read a view.
enum class Content : std::uint8_t { plain, narrow, view };

// Keeps copies of one size, direction and content on the route that is fastest now. It times the
// caller's own copies, a stint of them at a time, and gives the other routes a stint now and then:
// soon after a change, and then ever more seldom, until that loses about 1% of the time.
class RouteChooser {
 public:
  explicit RouteChooser(Content content = Content::plain)
      : content_(content),
        best_(content == Content::narrow ? Route::kernel : Route::engines),
        route_(best_) {}

  [[nodiscard]] Route route() const { return route_; }
  void record(Route route, std::size_t bytes, Microseconds time);

 private:
  struct Record {
    double us_per_byte = 0;  // 0 if it was never timed
    Microseconds due{};      // by `clock_`
    double patience = 1;
    double lost_to = 0;  // the winner's `us_per_byte`
  };

  void end_stint(double us_per_byte, std::size_t bytes);

  std::array<Record, 3> records_;
  Content content_;
  Route best_;
  Route route_;
  Microseconds clock_{};  // the time in all copies
  std::size_t calls_ = 0;
  Microseconds stint_{};
  std::size_t timed_bytes_ = 0;
  Microseconds timed_{};
};

// Copies after the stream's work, and returns when the bytes have arrived. Unless `pageable`, CUDA
// knows the host's side, and the copy engines take it as it is.
void copy_and_wait(Direction direction, std::span<const StagedCopy> copies, bool pageable,
                   cudaStream_t stream);

// Makes `copy_and_wait` choose its routes as in a new process.
void forget_routes();

// A copy by `cudaMemcpyAsync` alone, without a wait.
void copy_plainly(Direction direction, const StagedCopy& copy, cudaStream_t stream);

}  // namespace streamlap
