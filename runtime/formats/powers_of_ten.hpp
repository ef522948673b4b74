// From decimal digits to the nearest float with one multiplication, by the first 64 bits of a power of ten.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

namespace weir::quick {

__extension__ using Wide = unsigned __int128;

/// No float made with these comes near the ends of its range.
inline constexpr int greatest_power = 250;

/// `bits` * 2^shift, or just above that.
struct PowerOfTen {
  std::uint64_t bits;
  int shift;
};

/// From 10^-greatest_power up. Each is worked out from the last to 124 bits, so its first 64 are all but
/// exact.
inline constexpr auto binary_powers = [] {
  std::array<PowerOfTen, 2 * greatest_power + 1> table{};
  for (int direction : {1, -1}) {
    Wide bits = Wide{1} << 123;
    int shift = -123;
    for (int power = 0; power <= greatest_power; ++power) {
      const int place = greatest_power + direction * power;
      table[static_cast<std::size_t>(place)] = {static_cast<std::uint64_t>(bits >> 60), shift + 60};
      bits = direction > 0 ? bits * 10 : (bits << 4) / 10;
      shift -= direction > 0 ? 0 : 4;
      for (; bits >> 124 != 0; ++shift) bits >>= 1;
    }
  }
  return table;
}();

/// `digits` * 10^power. Gives up in the rare case that the bits left out could change the result.
inline bool scale_by_ten(std::uint64_t digits, int power, double& value) {
  if (digits == 0 || power < -greatest_power || power > greatest_power) return false;
  const int place = greatest_power + power;
  const PowerOfTen& factor = binary_powers[static_cast<std::size_t>(place)];
  const int zeros = std::countl_zero(digits);
  // The true product is less than two above this.
  const auto least = static_cast<std::uint64_t>(Wide{digits << zeros} * factor.bits >> 65);
  const int exponent = 1023 + 65 - zeros + factor.shift;
  const auto rounded = static_cast<double>(static_cast<std::int64_t>(least));
  value = rounded * std::bit_cast<double>(static_cast<std::uint64_t>(exponent) << 52);
  return rounded == static_cast<double>(static_cast<std::int64_t>(least + 2));
}

}  // namespace weir::quick
