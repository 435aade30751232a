#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "kernels/pixel_loss/inputs.hpp"
#include "kernels/pixel_loss/tiling.hpp"
#include "streamlap/verified_workload.hpp"

namespace streamlap::bench {

enum class LossVariant : std::uint8_t {
  stepwise,
  thrust,
  fused_static,
  fused_dynamic,
  fused,
  fused_backward,
};
inline constexpr std::array loss_variant_names{"stepwise",      "thrust", "fused_static",
                                               "fused_dynamic", "fused",  "fused_backward"};

// An item is a sample. Each sample's loss comes down, and `finish` takes their mean in order, so
// that its bits do not depend on the chunks.
template <class T>
class PixelLoss : public DefinedWorkload {
 public:
  // `fused` and `fused_backward` use no more of the card than `chip`, if there is one.
  PixelLoss(LossVariant variant, const kernels::LossInputs& inputs,
            std::optional<kernels::Chip> chip = {});

  [[nodiscard]] Shape shape() const override;
  [[nodiscard]] std::optional<Tolerance> tuning_tolerance() const override;
  void finish(const HostArrays& results) override;
  void fill(const HostArrays& inputs) const override;
  void verify(const HostArrays& inputs, const HostArrays& results) const override;
  [[nodiscard]] std::string row_label() const override;

 private:
  struct Launcher;
  explicit PixelLoss(const std::shared_ptr<Launcher>& launcher);

  [[nodiscard]] bool backward() const { return variant_ == LossVariant::fused_backward; }
  void compute_reference(const HostArrays& inputs) const;

  LossVariant variant_;
  kernels::LossInputs inputs_;
  std::shared_ptr<const Launcher> launcher_;
  double mean_loss_ = 0;
  // Computed at the first verification.
  mutable std::vector<double> expected_losses_;
  mutable std::unique_ptr<T[]> expected_gradient_;
  mutable double largest_gradient_ = 0;
};

}  // namespace streamlap::bench
