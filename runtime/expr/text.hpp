// String helpers for kernels. They read, and write, whole words past a string's end, so they take only
// strings that lie in a Buffer. A character is a UTF-8 lead byte with the continuation bytes after it.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

#include "runtime/data/column.hpp"
#include "runtime/formats/byte_lanes.hpp"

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

inline bool same_text(Text a, Text b) {
  if (a.size() != b.size()) return false;
  if (a.size() > 16) return a == b;
  return a.empty() || (word_at(a, 0) == word_at(b, 0) && (a.size() <= 8 || word_at(a, 8) == word_at(b, 8)));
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
  for (std::size_t at = 0; at < text.size(); at += lanes::count) {
    unsigned found = lanes::bits(lanes::load(text.data() + at) < -0x40) & lanes::first(text.size() - at);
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

/// As text.find(part, from), and faster on short strings.
std::size_t find_text(Text text, Text part, std::size_t from = 0);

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
