#include "runtime/data/decimal.hpp"

#include <boost/multiprecision/cpp_int.hpp>
#include <charconv>
#include <cmath>

namespace weir::decimal {
namespace {

using Wide = boost::multiprecision::int512_t;

Wide wide_power(int n) {
  Wide power = 1;
  for (; n > max_digits; n -= max_digits) power *= Wide(power_of_ten(max_digits));
  return power * Wide(power_of_ten(n));
}

std::optional<Int128> wide_quotient(const Wide& dividend, const Wide& divisor) {
  const Wide quotient = (abs(dividend) * 2 + abs(divisor)) / (abs(divisor) * 2);
  if (quotient >= Wide(power_of_ten(max_digits))) return std::nullopt;
  const auto magnitude = quotient.convert_to<Int128>();
  return (dividend < 0) == (divisor < 0) ? magnitude : -magnitude;
}

/// A 64-bit division is one instruction; a 128-bit one is a library call.
Int128 quotient(Int128 a, Int128 b) {
  if (!fits(a, 18) || !fits(b, 18)) return rounded_quotient(a, b);
  return rounded_quotient(static_cast<std::int64_t>(a), static_cast<std::int64_t>(b));
}

std::optional<Int128> narrow_product(Int128 a, Int128 b) {
  Int128 product = 0;
  if (__builtin_mul_overflow(a, b, &product) || !fits(product)) return std::nullopt;
  return product;
}

}  // namespace

std::optional<Int128> rescale(Int128 value, int from_scale, int to_scale) {
  const int shift = to_scale - from_scale;
  if (value == 0 || shift < -max_digits) return 0;
  if (shift > max_digits) return std::nullopt;
  if (shift < 0) return quotient(value, power_of_ten(-shift));
  return narrow_product(value, power_of_ten(shift));
}

std::optional<Int128> multiply(Int128 a, Int128 b, int dropped) {
  const auto product = narrow_product(a, b);
  if (dropped == 0) return product;
  if (product) return rescale(*product, dropped, 0);
  return wide_quotient(Wide(a) * Wide(b), wide_power(dropped));
}

std::optional<Int128> divide(Int128 a, Int128 b, int shift) {
  if (shift < 0) return wide_quotient(Wide(a), Wide(b) * wide_power(-shift));
  if (const auto dividend = rescale(a, 0, shift)) return quotient(*dividend, b);
  return wide_quotient(Wide(a) * wide_power(shift), Wide(b));
}

double to_double(Int128 value, int scale) {
  // Both operands are exact doubles here, so the division rounds once.
  if (fits(value, 15) && scale <= 18) {
    return static_cast<double>(static_cast<std::int64_t>(value)) /
           static_cast<double>(static_cast<std::int64_t>(power_of_ten(scale)));
  }
  std::array<char, 48> text{};
  char* const digits_end = text.data() + 40;
  char* first = digits_end;
  for (Int128 rest = value; first == digits_end || rest != 0; rest /= 10) {
    *--first = static_cast<char>('0' + std::abs(static_cast<int>(rest % 10)));
  }
  *digits_end = 'e';
  const char* const last = std::to_chars(digits_end + 1, text.data() + text.size(), -scale).ptr;
  double magnitude = 0;
  std::from_chars(first, last, magnitude);
  return value < 0 ? -magnitude : magnitude;
}

std::optional<Int128> from_double(double value, int scale) {
  if (!std::isfinite(value)) return std::nullopt;
  std::array<char, 32> text{};
  const char* const last =
      std::to_chars(text.data(), text.data() + text.size(), std::abs(value), std::chars_format::scientific)
          .ptr;
  std::int64_t digits = 0;
  int places = -1;
  const char* at = text.data();
  for (; *at != 'e'; ++at) {
    if (*at == '.') continue;
    digits = digits * 10 + (*at - '0');
    ++places;
  }
  int exponent = 0;
  std::from_chars(at + (at[1] == '+' ? 2 : 1), last, exponent);
  return rescale(value < 0 ? -digits : digits, places - exponent, scale);
}

}  // namespace weir::decimal
