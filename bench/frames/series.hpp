#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>

namespace streamlap::bench {

inline constexpr std::size_t frame_count = 200;
// Frames take these in turn, as from a camera's ring. Every output is kept, to be verified.
inline constexpr std::size_t input_count = 7;

inline float gain_of(std::size_t frame) { return 0.5F + (static_cast<float>(frame) / 100); }

// The inputs and then the outputs, end to end.
struct Series {
  std::span<float> values;
  std::size_t pixels = 0;

  [[nodiscard]] std::span<float> inputs() const { return values.first(input_count * pixels); }
  [[nodiscard]] std::span<float> outputs() const { return values.subspan(input_count * pixels); }
  [[nodiscard]] std::span<const float> light(std::size_t frame) const {
    return inputs().subspan(frame % input_count * pixels, pixels);
  }
  [[nodiscard]] std::span<float> shade(std::size_t frame) const {
    return outputs().subspan(frame * pixels, pixels);
  }
};

// Maps all frames and waits for them. It returns the row's label.
using Loop = std::function<std::string(const Series&)>;

Loop on_all_cores(std::size_t pixels);

}  // namespace streamlap::bench
