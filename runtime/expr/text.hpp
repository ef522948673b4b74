// String helpers for kernels. They read, and write, whole words past a string's end, so they take only
// strings that lie in a Buffer. A character is a UTF-8 lead byte with the continuation bytes after it.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "runtime/data/column.hpp"
#include "runtime/formats/bytes16.hpp"

namespace weir::expr {

using Text = std::string_view;

inline constexpr std::uint64_t every_byte = 0x0101010101010101;
inline constexpr std::uint64_t high_bits = 0x80 * every_byte;

/// The eight bytes from `at`, which is within `text`; zeros stand for those past its end.
inline std::uint64_t word_at(Text text, std::size_t at) {
  std::uint64_t word = 0;
  std::memcpy(&word, text.data() + at, 8);
  const std::size_t left = text.size() - at;
  return word & (~std::uint64_t{0} >> (left < 8 ? 64 - 8 * left : 0));
}

/// Has no branch on short strings, since which are equal can't be predicted.
inline bool same_text(Text a, Text b) {
  if (a.size() > sizeof(Chars16) || a.empty() || b.empty()) return a == b;
  const std::uint32_t differing = bits_of(load<Chars16>(a.data()) != load<Chars16>(b.data()));
  return ((differing & first_lanes(a.size())) | (a.size() ^ b.size())) == 0;
}

inline bool starts_with_text(Text text, Text part) { return same_text(text.substr(0, part.size()), part); }
inline bool ends_with_text(Text text, Text part) {
  return part.size() <= text.size() && same_text({text.end() - part.size(), part.size()}, part);
}

inline bool continues_character(char byte) { return (byte & 0xC0) == 0x80; }

/// `text` is not empty.
inline Text first_character(Text text) {
  std::size_t size = 1;
  while (size < text.size() && continues_character(text[size])) ++size;
  return {text.data(), size};
}

inline Text last_character(Text text) {
  std::size_t start = text.size() - 1;
  while (start > 0 && continues_character(text[start])) --start;
  return text.substr(start);
}

/// How many of a word's bytes continue a character.
inline std::size_t continuations(std::uint64_t word) {
  return ((word & ~(word << 1) & high_bits) >> 7) * every_byte >> 56;
}

inline std::size_t count_characters(Text text) {
  std::size_t count = text.size();
  for (std::size_t at = 0; at < text.size(); at += sizeof(Chars16)) {
    unsigned found = bits_of(load<Chars16>(text.data() + at) < -0x40) & first_lanes(text.size() - at);
    for (; found != 0; found &= found - 1) --count;
  }
  return count;
}

/// The bytes of the first `count` characters, or of all if there are fewer.
inline std::size_t bytes_of_characters(Text text, std::size_t count) {
  if (count >= text.size()) return text.size();
  std::size_t at = 0;
  for (; count >= 8 && at + 8 <= text.size(); at += 8) count -= 8 - continuations(word_at(text, at));
  if (at + count < text.size() && count < 8 && (word_at(text, at) & high_bits) == 0) return at + count;
  for (; at < text.size(); ++at) {
    if (!continues_character(text[at]) && count-- == 0) break;
  }
  return at;
}

/// A bit for each of the 16 places from `at` that has the first and last byte of `part`, which fits there.
inline std::uint32_t likely_starts(Text text, Text part, std::size_t at) {
  const char* const bytes = text.data() + at;
  return bits_of((load<Chars16>(bytes) == static_cast<signed char>(part.front())) &
                 (load<Chars16>(bytes + part.size() - 1) == static_cast<signed char>(part.back()))) &
         first_lanes(text.size() - part.size() + 1 - at);
}

std::size_t find_any_text(Text text, Text part, std::size_t from);

/// As text.find(part, from), and faster on short strings.
[[gnu::always_inline]] inline std::size_t find_text(Text text, Text part, std::size_t from = 0) {
  if (part.size() - 1 >= 2 || from > text.size() || text.size() - from - part.size() >= sizeof(Chars16))
    return find_any_text(text, part, from);
  const std::uint32_t starts = likely_starts(text, part, from);
  return (from + static_cast<std::size_t>(std::countr_zero(starts))) | -static_cast<std::size_t>(starts == 0);
}

/// Returns the end of the copy.
inline char* copy_text(char* out, Text text) {
  if (text.size() > 32) {
    std::memcpy(out, text.data(), text.size());
  } else if (!text.empty()) {
    std::memcpy(out, text.data(), 32);
  }
  return out + text.size();
}

/// Builds the strings of one column, one after another.
class TextWriter {
 public:
  explicit TextWriter(Column& column) : column_(column) {}

  /// Makes room for `size` more bytes of the open string, and gives their place. Throws Failure past the
  /// limit on a record's size.
  char* room(std::size_t size) {
    if (size >= static_cast<std::size_t>(limit_ - end_)) grow(size);
    return end_;
  }
  void append(Text text) { end_ = copy_text(room(text.size()), text); }
  /// For text that does not lie in a Buffer.
  void append_unpadded(Text text) { end_ += text.copy(room(text.size()), text.size()); }
  void advance_to(char* end) { end_ = end; }

  Text finish() { return finish(end_); }
  Text finish(char* end) {
    const Text text(start_, static_cast<std::size_t>(end - start_));
    start_ = end_ = end;
    return text;
  }

  /// Gives a part of the first argument as the result, without copying it.
  Text borrow(Text text) {
    borrowed_ = true;
    return text;
  }
  bool borrowed() const { return borrowed_; }

 private:
  void grow(std::size_t size);

  Column& column_;
  char* start_ = nullptr;
  char* end_ = nullptr;
  char* limit_ = nullptr;
  std::size_t block_size_ = 0;
  bool borrowed_ = false;
};

}  // namespace weir::expr
