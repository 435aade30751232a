#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "streamlap/detail/execute/resources.hpp"
#include "streamlap/tune.hpp"

// The tuner's handling of outputs, in any kind of memory.
namespace streamlap {

// The arrays again, with copies in place of the outputs, each in its own kind of memory.
class ScratchOutputs {
 public:
  ScratchOutputs(const Shape& shape, const HostArrays& arrays);

  [[nodiscard]] const HostArrays& arrays() const { return arrays_; }

 private:
  HostArrays arrays_;
  std::vector<std::shared_ptr<void>> memory_;
};

// Compares the outputs of runs that work in the same arrays.
class OutputCheck {
 public:
  OutputCheck(const Shape& shape, const HostArrays& arrays, std::optional<Tolerance> tolerance);

  // Whether a run overwrites some of its own inputs.
  [[nodiscard]] bool consumes_inputs() const { return consumes_inputs_; }
  void restore_inputs() const;
  // Also gives the outputs on the device their first contents back.
  void restore_all() const;

  // Overwrites whatever could let an earlier run's results pass for the next one's.
  void poison(const Resources& resources) const;

  // Both take `Executor::results`. The difference is empty if there is none.
  void set_reference(const HostArrays& results);
  [[nodiscard]] std::string difference(const HostArrays& results) const;

 private:
  struct Copy {
    std::unique_ptr<std::byte[]> bytes;
    std::size_t size = 0;

    [[nodiscard]] std::span<std::byte> span() const { return {bytes.get(), size}; }
  };
  struct Output {
    std::size_t index;  // in the shape
    Array declared;
    HostArray array;
    bool is_input = false;
    Copy original;
    Copy reference;
  };

  static Copy copy_of(const HostArray& array);

  std::vector<Output> outputs_;
  std::optional<Tolerance> tolerance_;
  bool consumes_inputs_ = false;
};

}  // namespace streamlap
