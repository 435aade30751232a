#pragma once

#include <array>
#include <cstddef>

#include "kernels/box_filter/box_filter.hpp"
#include "streamlap/verified_workload.hpp"

namespace streamlap::bench {

struct BoxVariant {
  const char* name;
  void (*launch)(const kernels::BoxBand&, cudaStream_t);
};

inline constexpr BoxVariant box_any_radius{"dynamic_runtime", kernels::box_dynamic_runtime};
inline constexpr BoxVariant box_fastest{"tuned_static", kernels::box_tuned_static};
inline constexpr BoxVariant box_fastest_at_any_radius{"tuned_runtime", kernels::box_tuned_runtime};
inline constexpr std::array box_variants{BoxVariant{"global", kernels::box_global},
                                         box_any_radius,
                                         BoxVariant{"static", kernels::box_static},
                                         BoxVariant{"dynamic", kernels::box_dynamic},
                                         box_fastest,
                                         BoxVariant{"tuned_dynamic", kernels::box_tuned_dynamic},
                                         box_fastest_at_any_radius};

struct Image {
  std::size_t width = 1;
  std::size_t height = 1;

  bool operator==(const Image&) const = default;
};

// An item is a row.
class BoxFilter : public VerifiedWorkload {
 public:
  BoxFilter(BoxVariant variant, Image image, int radius = kernels::default_box_radius)
      : variant_(variant), image_(image), radius_(radius) {}

  [[nodiscard]] Shape shape() const override;
  void launch(const Chunk& chunk, cudaStream_t stream) const override;
  void fill(const HostArrays& inputs) const override;
  void verify(const HostArrays& inputs, const HostArrays& results) const override;

 private:
  [[nodiscard]] kernels::BoxBand band(const std::uint8_t* input, std::uint8_t* output,
                                      std::size_t first_row, std::size_t rows) const;

  BoxVariant variant_;
  Image image_;
  int radius_;
  mutable std::unique_ptr<std::uint8_t[]> expected_;  // computed at the first verification
};

}  // namespace streamlap::bench
