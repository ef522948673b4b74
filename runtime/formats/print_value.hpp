// Values as text, spelt the same in every output, in CAST and in tests.
//
// A `print_` function writes at `out` and returns the end of its text. It may scribble beyond that end, so
// `out` needs `print_room` bytes unless it says otherwise. The padding of a Buffer is enough.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>

#include "dsl/types.hpp"
#include "runtime/data/zone.hpp"

namespace weir {

inline constexpr std::size_t print_room = 64;

namespace digits {

__extension__ using Wide = unsigned __int128;

/// The four characters of each number below 10,000, in memory order.
extern const std::array<std::uint32_t, 10'000> fours;
inline constexpr std::uint32_t eight_limit = 100'000'000;

/// The eight characters of a number below `eight_limit`, with leading zeros.
inline std::uint64_t eight(std::uint32_t number) {
  return fours[number / 10'000] | std::uint64_t{fours[number % 10'000]} << 32;
}

inline char* print_short(char* out, std::uint32_t number) {
  std::uint64_t text = eight(number);
  // The top byte always counts as a digit, so that zero prints.
  int zeros = std::countr_zero(text ^ 0x0030303030303030U) / 8;
  text >>= 8 * zeros;
  std::memcpy(out, &text, 8);
  return out + 8 - zeros;
}

/// The last eight digits.
inline char* print_eight(char* out, std::uint64_t number) {
  std::uint64_t text = eight(static_cast<std::uint32_t>(number % eight_limit));
  std::memcpy(out, &text, 8);
  return out + 8;
}

char* print_long(char* out, std::uint64_t number);

}  // namespace digits

inline char* print_int(char* out, std::int64_t value) {
  // No branch on the sign, which may fall at random.
  const std::uint64_t minus = static_cast<std::uint64_t>(value) >> 63;
  const std::uint64_t number = (static_cast<std::uint64_t>(value) ^ -minus) + minus;
  *out = '-';
  out += minus;
  if (number < digits::eight_limit) return digits::print_short(out, static_cast<std::uint32_t>(number));
  if (std::uint64_t high = number / digits::eight_limit; high < digits::eight_limit) {
    return digits::print_eight(digits::print_short(out, static_cast<std::uint32_t>(high)), number);
  }
  return digits::print_long(out, number);
}

/// With exactly `scale` places, 0 to 38.
char* print_wide_decimal(char* out, Int128 unscaled, int scale);

inline char* print_decimal(char* out, Int128 unscaled, int scale) {
  if (static_cast<digits::Wide>(unscaled) + digits::eight_limit - 1 >= 2 * digits::eight_limit - 1 ||
      scale < 1 || scale > 7) {
    return print_wide_decimal(out, unscaled, scale);
  }
  const auto number = static_cast<std::int32_t>(unscaled);
  *out = '-';
  out += number < 0 ? 1 : 0;
  std::uint64_t text = digits::eight(static_cast<std::uint32_t>(std::abs(number)));
  int units = 7 - scale;
  int zeros = std::countr_zero((text ^ 0x3030303030303030U) | std::uint64_t{1} << 8 * units) / 8;
  std::uint64_t whole = text >> 8 * zeros;
  std::uint64_t fraction = (text >> 8 * units & ~std::uint64_t{0xff}) | '.';
  std::memcpy(out, &whole, 8);
  std::memcpy(out + units + 1 - zeros, &fraction, 8);
  return out + 9 - zeros;
}

/// The fewest digits that read back; "nan", "inf" and "-inf" for what is not finite.
char* print_float(char* out, double value);

inline char* print_bool(char* out, bool value) {
  std::memcpy(out, value ? "true\0" : "false", 6);
  return out + (value ? 4 : 5);
}

/// RFC 3339 in one zone, with 0, 3 or 6 fraction digits. Remembers the last hour that it printed.
class TimestampPrinter {
 public:
  explicit TimestampPrinter(Zone zone) : zone_(std::move(zone)) {}

  char* print(char* out, Micros instant) {
    if (instant < from_ || instant >= until_) enter_hour(instant);
    auto within = static_cast<std::uint32_t>(static_cast<std::uint64_t>(instant) - hour_start_);
    std::uint32_t seconds = within / 1'000'000;
    std::uint32_t micros = within % 1'000'000;
    std::memcpy(out, prefix_.data(), prefix_.size());
    out += prefix_size_;
    std::uint64_t clock = digits::fours[seconds / 60 * 100 + seconds % 60];
    clock = (clock & 0xffff) | std::uint64_t{':'} << 16 | clock >> 16 << 24 | std::uint64_t{'.'} << 40;
    std::memcpy(out, &clock, 8);
    std::uint64_t fraction = digits::eight(micros * 100);
    std::memcpy(out + 6, &fraction, 8);
    out += micros == 0 ? 5 : micros % 1000 == 0 ? 9 : 12;
    std::memcpy(out, offset_.data(), offset_.size());
    return out + offset_size_;
  }

 private:
  void enter_hour(Micros instant);

  Zone zone_;
  /// The instants [from_, until_) share a date, an hour and an offset.
  Micros from_ = 0;
  Micros until_ = 0;
  /// Unsigned, since it may wrap for the first hour of all.
  std::uint64_t hour_start_ = 0;
  std::array<char, 32> prefix_{};
  std::array<char, 8> offset_{};
  std::size_t prefix_size_ = 0;
  std::size_t offset_size_ = 0;
};

/// With its quotes. Needs 6 * text.size() + 2 bytes. Bytes that are not UTF-8 become U+FFFD.
char* print_json_string(char* out, std::string_view text);
std::string json_string(std::string_view text);

/// NULL is empty, and a string is itself.
std::string to_text(const Value& value, const Zone& zone);
/// Timestamps are strings, and so are "NaN", "Infinity" and "-Infinity", which JSON has no numbers for.
std::string to_json(const Value& value, const Zone& zone);
char* print_json_float(char* out, double value);

}  // namespace weir
