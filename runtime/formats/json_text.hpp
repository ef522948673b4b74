// JSON's strings and numbers, checked as strictly as RFC 8259 has them, UTF-8 aside.
//
// A `skip_` function starts at or before `end` and gives the position after the value, or null if the value
// is malformed or passes `end`. It reads up to Buffer::padding bytes beyond `end`.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "runtime/formats/bytes16.hpp"
#include "runtime/formats/cells.hpp"

namespace weir::json {

/// A bit for each byte that can't stand for itself in a string.
inline std::uint32_t special_bytes(Bytes16 bytes) {
  return bits_of((bytes == '"') | (bytes == '\\') | (bytes <= 0x1f));
}

/// Copies `text` in steps of 16 bytes, and says whether it can stand in a string as it is.
inline bool copy_plain(std::string_view text, char* out) {
  std::uint32_t special = 0;
  for (std::size_t at = 0; at < text.size(); at += 16) {
    auto bytes = load<Bytes16>(text.data() + at);
    std::memcpy(out + at, &bytes, sizeof bytes);
    special |= special_bytes(bytes) & first_lanes(text.size() - at);
  }
  return special == 0;
}

/// For each byte, what it stands for after a backslash; or zero.
inline constexpr auto escape_meanings = [] {
  std::array<char, 256> meanings{};
  constexpr std::string_view letters = "\"\\/bfnrt";
  for (std::size_t i = 0; i < letters.size(); ++i)
    meanings[static_cast<unsigned char>(letters[i])] = "\"\\/\b\f\n\r\t"[i];
  return meanings;
}();

/// `at` is a backslash. 0 if no escape starts there.
[[gnu::always_inline]] inline int escape_size(const char* at) {
  if (at[1] != 'u') return escape_meanings[static_cast<unsigned char>(at[1])] != 0 ? 2 : 0;
  const auto digits = load<Bytes16>(at + 2);
  return (bits_of((digits - '0' <= 9) | ((digits | 0x20) - 'a' <= 5)) & 0xf) == 0xf ? 6 : 0;
}

/// `at` is the opening quote. `kind` becomes `quoted` or `escaped`.
[[gnu::always_inline]] inline const char* skip_string(const char* at, const char* end, Cell::Kind& kind) {
  kind = Cell::quoted;
  for (++at; at < end;) {
    int step = 32;
    std::uint64_t stops = special_bytes(load<Bytes16>(at)) | special_bytes(load<Bytes16>(at + 16)) << 16;
    while (stops != 0) {
      const int stop = std::countr_zero(stops);
      if (at[stop] == '"') return at + stop < end ? at + stop + 1 : nullptr;
      const int size = at[stop] == '\\' ? escape_size(at + stop) : 0;
      if (size == 0) return nullptr;
      kind = Cell::escaped;
      stops &= ~0ULL << (stop + size);
      step = std::max(step, stop + size);
    }
    at += step;
  }
  return nullptr;
}

/// One or more.
[[gnu::always_inline]] inline const char* skip_digits(const char* at, const char* end) {
  const char* start = at;
  std::uint32_t digits = 0;
  while ((digits = bits_of(load<Bytes16>(at) - '0' <= 9)) == 0xffff && at < end) at += 16;
  at += std::countr_one(digits);
  if (at > end) [[unlikely]]
    at = end;
  return at > start ? at : nullptr;
}

[[gnu::always_inline]] inline const char* skip_number(const char* at, const char* end) {
  const char* first = at;
  if (*at == '-') ++first;
  at = skip_digits(first, end);
  if (at == nullptr || (*first == '0' && at != first + 1)) return nullptr;
  if (*at == '.') at = skip_digits(at + 1, end);
  if (at == nullptr || (*at | 0x20) != 'e') return at;
  return skip_digits(at + (at[1] == '+' || at[1] == '-' ? 2 : 1), end);
}

inline constexpr std::uint32_t longest_plain = 32;

/// Whether just these bytes, 1 to `longest_plain`, are null, a bool, a string without escapes or a number
/// without an exponent. If so it sets `cell`, given that `at` has this `offset`.
[[gnu::always_inline]] inline bool read_plain(const char* at, std::uint32_t size, std::uint32_t offset,
                                              Cell& cell) {
  // The first byte that `find` marks, or 32 if there is none.
  auto first_of = [size](const char* from, auto find, std::uint64_t& bits) {
    bits = find(load<Bytes16>(from)) | std::uint64_t{1} << 32;
    if (size > 16) bits |= find(load<Bytes16>(from + 16)) << 16;
    return static_cast<std::uint32_t>(std::countr_zero(bits));
  };
  std::uint64_t bits = 0;
  if (*at == '"') {
    cell = {offset, offset + size - 1, Cell::quoted};
    return first_of(
               at + 1, [](Bytes16 bytes) { return special_bytes(bytes); }, bits) == size - 2 &&
           at[size - 1] == '"';
  }
  cell = {offset - 1, offset + size};
  if (*at > '9') {
    auto word = load<std::uint32_t>(at);
    if (*at != 'n') {
      return ((size == 4) & (word == load<std::uint32_t>("true"))) |
             ((size == 5) & (word == load<std::uint32_t>("fals")) & (at[4] == 'e'));
    }
    cell = {};
    return size == 4 && word == load<std::uint32_t>("null");
  }
  std::uint32_t minus = *at == '-' ? 1 : 0;
  at += minus;
  std::uint32_t length = size - minus;
  auto no_digit = [](Bytes16 bytes) { return bits_of(bytes - '0' <= 9) ^ 0xffff; };
  std::uint32_t whole = std::min(first_of(at, no_digit, bits), length);
  if (whole == 0 || (*at == '0' && whole != 1)) return false;
  if (whole == length) return true;
  return at[whole] == '.' && whole + 1 < length &&
         static_cast<std::uint32_t>(std::countr_zero(bits & (bits - 1))) >= length;
}

/// Writes what is between a string's quotes, which never grows, and returns the end. Half a surrogate pair
/// becomes U+FFFD, and a backslash that starts no escape stays. Both texts need a Buffer's padding.
char* unescape(std::string_view text, char* out);
/// The same for text that lies anywhere.
std::string unescaped(std::string_view text);

/// Writes sound JSON without the white space between its tokens, and returns the end.
char* minify(std::string_view text, char* out);

}  // namespace weir::json
