#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "streamlap/detail/bounds/link_floor.hpp"
#include "streamlap/detail/timing/gate.hpp"

namespace streamlap {

// The least time that any plan can take: the longest of the upload alone, the download alone and
// the kernels alone. Each direction goes by the faster of a copy engine and a kernel, between gated
// events, since a plan can launch and wait more cheaply than a copy call does.
class Bound {
 public:
  // The plans' own mover is among them, so that no plan has a way which the bound lacks.
  enum class Means : std::uint8_t { engine, wide_kernel, mover };

  struct Way {
    LinkFloor::Direction direction{};
    Means means = Means::engine;
    Microseconds time{};
    std::vector<Microseconds> samples;
    std::size_t new_samples = 0;  // since the last `take`
  };

  // What bounds of the same bytes can share.
  struct Readings {
    std::vector<Way> ways;
    std::size_t turn = 0;
  };

  // It uses the floor's buffers, which must be aligned to 16 bytes. Without earlier `readings`, it
  // times each direction in every way.
  Bound(const LinkFloor& floor, Microseconds kernels,
        std::shared_ptr<Readings> readings = std::make_shared<Readings>());

  // Call it before each timed iteration. The directions that can decide the bound, and their
  // ways, take turns.
  void sample();
  // From the samples since the last call, and also from older ones for a way with few turns.
  Microseconds take();

 private:
  Microseconds time_of(const Way& way);
  [[nodiscard]] Microseconds best_of(LinkFloor::Direction direction) const;
  [[nodiscard]] Microseconds longest() const;

  const LinkFloor* floor_;
  Microseconds kernels_;
  Stream stream_{"bound"};
  Gate gate_;
  std::shared_ptr<Readings> readings_;
  std::size_t calls_ = 0;
};

}  // namespace streamlap
