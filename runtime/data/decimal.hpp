// Exact arithmetic on unscaled decimals. Rounding is half away from zero, and a result of more than 38 digits
// is no result: nothing wraps.
#pragma once

#include <array>
#include <optional>

#include "weir/value.hpp"

namespace weir::decimal {

inline constexpr int max_digits = 38;

inline constexpr auto powers_of_ten = [] {
  std::array<Int128, max_digits + 1> powers{1};
  for (std::size_t n = 1; n < powers.size(); ++n) powers[n] = powers[n - 1] * 10;
  return powers;
}();

/// `n` is 0 to 38.
constexpr Int128 power_of_ten(int n) { return powers_of_ten[static_cast<std::size_t>(n)]; }

constexpr bool fits(Int128 value, int digits = max_digits) {
  return value < power_of_ten(digits) && value > -power_of_ten(digits);
}

/// For std::int64_t or Int128. `divisor` is not zero, and neither is the type's lowest value.
template <class T>
constexpr T rounded_quotient(T dividend, T divisor) {
  const T quotient = dividend / divisor;
  const T remainder = dividend - quotient * divisor;
  const T left = remainder < 0 ? -remainder : remainder;
  // No branch, since which way a number rounds can't be predicted.
  const auto away = static_cast<T>(left >= (divisor < 0 ? -divisor : divisor) - left);
  return quotient + away * (((dividend ^ divisor) >> (8 * sizeof(T) - 1)) | 1);
}

inline std::optional<Int128> add(Int128 a, Int128 b) {
  Int128 sum = 0;
  if (__builtin_add_overflow(a, b, &sum) || !fits(sum)) return std::nullopt;
  return sum;
}

/// The same number at another scale.
std::optional<Int128> rescale(Int128 value, int from_scale, int to_scale);

/// a * b / 10^dropped, with `dropped` from 0 to 76.
std::optional<Int128> multiply(Int128 a, Int128 b, int dropped = 0);

/// a * 10^shift / b, where b is not zero. `shift` is the result's scale, minus a's, plus b's.
std::optional<Int128> divide(Int128 a, Int128 b, int shift);

/// The nearest double.
double to_double(Int128 value, int scale);

/// Rounds the shortest digits that read back as `value`, so that 1.005 is 1.01. Nothing for NaN or infinity.
std::optional<Int128> from_double(double value, int scale);

}  // namespace weir::decimal
