#include "streamlap/detail/staging/conversions.hpp"

#include <bit>
#include <cmath>
#include <random>
#include <utility>

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <gtest/gtest.h>

#include "streamlap/detail/plan/view_layout.hpp"
#include "tests/staging/instruction_sets.hpp"

namespace streamlap {
namespace {

// CUDA's own conversions are the reference for the 16-bit types.
template <class To, class From>
To reference(From value) {
  if constexpr (std::is_same_v<From, Float16>) {
    return reference<To>(__half2float(__half(__half_raw{static_cast<std::uint16_t>(value)})));
  } else if constexpr (std::is_same_v<From, BFloat16>) {
    return reference<To>(
        __bfloat162float(__nv_bfloat16(__nv_bfloat16_raw{static_cast<std::uint16_t>(value)})));
  } else if constexpr (std::is_same_v<To, Float16>) {
    return Float16{__half_raw(__float2half_rn(static_cast<float>(value))).x};
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    return BFloat16{__nv_bfloat16_raw(__float2bfloat16_rn(static_cast<float>(value))).x};
  } else {
    return static_cast<To>(value);  // NOLINT(*-signed-char-misuse)
  }
}

template <class To, class From>
bool is_representable(From value) {
  if constexpr (std::is_integral_v<To>) return std::in_range<To>(value);
  return true;
}

template <class To, class From>
void expect_converted(const std::vector<From>& values, std::size_t from_skew, std::size_t to_skew) {
  std::vector<std::byte> from(from_skew + (values.size() * sizeof(From)) + 1);
  std::vector<std::byte> to(to_skew + ((values.size() + 1) * sizeof(To)));
  std::ranges::copy(std::as_bytes(std::span(values)), &from[from_skew]);
  const auto type_of = []<class T>(T) {
    if (std::is_same_v<T, Float16>) return ValueType::float16;
    return std::is_same_v<T, BFloat16> ? ValueType::bfloat16 : value_type_of<T>;
  };
  SCOPED_TRACE(std::string(name_of(type_of(From{}))) + " to " +
               std::string(name_of(type_of(To{}))));
  const std::size_t fitting =
      std::ranges::find_if_not(values, is_representable<To, From>) - values.begin();
  const auto misfit = convert_values(type_of(To{}), &to[to_skew], type_of(From{}), &from[from_skew],
                                     values.size(), Stores::streaming);
  ASSERT_EQ(misfit.value_or(values.size()), fitting);
  for (std::size_t index = 0; index < fitting; ++index) {
    const auto found = reference<double>(load<To>(&to[to_skew + (index * sizeof(To))]));
    const To wanted = reference<To>(values[index]);
    if (std::isnan(reference<double>(wanted)) && std::isnan(found)) continue;
    // NOLINTNEXTLINE(*-memory-comparison): the sign of 0 counts
    ASSERT_EQ(std::memcmp(&to[to_skew + (index * sizeof(To))], &wanted, sizeof(To)), 0)
        << "value " << index;
  }
  ASSERT_EQ(to.back(), std::byte{});
}

template <class To, class From>
void expect_random_values_converted(std::mt19937_64& random) {
  for (int trial = 0; trial < 6; ++trial) {
    std::vector<From> values(random() % (trial < 2 ? 70 : 1400));
    const auto any = [&] {
      const std::uint64_t bits = random();
      const auto value = load<From>(&bits);
      if constexpr (std::is_integral_v<From>)
        return static_cast<From>(value >> (random() % (8 * sizeof(From))));
      // Most doubles are beyond every other type's range.
      if constexpr (std::is_same_v<From, double>)
        return std::ldexp(static_cast<std::int64_t>(bits), -static_cast<int>(random() % 230));
      return value;
    };
    for (From& value : values) {
      for (value = any(); !is_representable<To>(value);) value = any();
    }
    if constexpr (std::is_integral_v<To>) {
      // Each end of the range, and its neighbours.
      // NOLINTNEXTLINE(*-signed-char-misuse)
      const auto end = static_cast<std::uint64_t>(trial % 2 == 0 ? std::numeric_limits<To>::max()
                                                                 : std::numeric_limits<To>::min());
      if (!values.empty())
        values[random() % values.size()] = static_cast<From>(end + (trial % 3) - 1);
    }
    expect_converted<To>(values, random() % 64, random() % 64);
  }
}

TEST(Conversions, OfEveryPairAgreeWithAPlainLoop) {
  std::mt19937_64 random(1);
  testing::with_each_instruction_set([&] {
    for (int pair = 0; pair < 12 * 12; ++pair) {
      with_type(static_cast<ValueType>(1 + (pair / 12)), [&]<class From>(From) {
        with_type(static_cast<ValueType>(1 + (pair % 12)), [&]<class To>(To) {
          if constexpr (!std::is_same_v<To, From> &&
                        (std::is_integral_v<From> || !std::is_integral_v<To>))
            expect_random_values_converted<To, From>(random);
        });
      });
    }
  });
}

TEST(Conversions, RoundEveryTieAndItsNeighbours) {
  std::vector<Float16> halves;
  std::vector<float> floats;
  for (std::uint32_t bits = 0; bits < 0x10000; ++bits) {
    halves.push_back(static_cast<Float16>(bits));
    const auto next = reference<float>(static_cast<Float16>(bits + 1));
    const float half_tie = (reference<float>(halves.back()) +
                            (std::isinf(next) ? std::copysign(65536.0F, next) : next)) /
                           2;
    for (const std::uint32_t tie :
         {std::bit_cast<std::uint32_t>(half_tie), (bits << 16U) + 0x8000, bits << 16U}) {
      for (const std::uint32_t near : {tie - 1, tie, tie + 1})
        floats.push_back(std::bit_cast<float>(near));
    }
  }
  expect_converted<float>(halves, 0, 0);
  expect_converted<Float16>(floats, 0, 0);
  expect_converted<BFloat16>(floats, 0, 0);
}

}  // namespace
}  // namespace streamlap
