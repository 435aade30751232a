#include "bench/workloads/vector_sum.hpp"

#include <algorithm>

#include "kernels/noise.hpp"
#include "kernels/vector_sum/vector_sum.hpp"
#include "streamlap/detail/support/parallel.hpp"

namespace streamlap::bench {

using Element = std::uint32_t;

Shape VectorSum::shape() const {
  return {.items = settings_.offset + settings_.size,
          .arrays = {{"a", Role::in, sizeof(Element)},
                     {"b", Role::in, sizeof(Element)},
                     {"c", Role::out, sizeof(Element)}},
          .mappable = !settings_.opaque,
          .replayable = true};
}

void VectorSum::launch(const Chunk& chunk, cudaStream_t stream) const {
  const std::size_t unused =
      std::clamp(settings_.offset, chunk.offset, chunk.offset + chunk.count) - chunk.offset;
  const auto part = [&](std::size_t array) {
    return std::span(chunk.array<Element>(array), chunk.count).subspan(unused);
  };
  const kernels::SumArrays arrays{part(0), part(1), part(2), chunk.mapped};
  if (settings_.thrust) return kernels::vector_sum_thrust(arrays, stream);
  kernels::vector_sum(arrays, {settings_.rounds}, stream);
}

void VectorSum::fill(const HostArrays& inputs) const {
  const auto a = inputs[0].as<Element>();
  const auto b = inputs[1].as<Element>();
  in_parallel(a.size(), [&](std::size_t begin, std::size_t end) {
    for (std::size_t index = begin; index < end; ++index) {
      const std::uint64_t bits = kernels::noise_bits(0, index);
      a[index] = static_cast<Element>(bits);
      b[index] = static_cast<Element>(bits >> 32U);
    }
  });
}

void VectorSum::verify(const HostArrays& inputs, const HostArrays& results) const {
  const auto used = [&](const HostArray& array) {
    return array.as<const Element>().subspan(settings_.offset);
  };
  const kernels::SumReference reference({settings_.rounds});
  expect_values("c", used(results[2]),
                [a = used(inputs[0]), b = used(inputs[1]), reference](std::size_t index) {
                  return reference(a[index], b[index]);
                });
}

}  // namespace streamlap::bench
