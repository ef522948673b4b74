// The canonical form of a key's values, as 64-bit words. Hashes are taken of this form, so it never changes.
//
// A number is one word, or two if it has 128 bits. A string is two: up to 15 bytes, zero-padded, with their
// count in the last byte; or else a pointer, and a length marked by `long_text`. A key's hash is XXH3 of each
// number's word and each string in turn, seeded with the hash so far; a NULL is hashed as no bytes.
#pragma once

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "runtime/data/packed_rows.hpp"

namespace weir::key_words {

using Word = PackedRows::Word;

inline constexpr std::size_t short_text_bytes = 15;

inline Word of(double value) {
  constexpr Word not_a_number = 0x7FF8'0000'0000'0000;
  return value != value ? not_a_number : std::bit_cast<Word>(value + 0.0);
}

/// Reads up to 16 bytes, whatever the length.
inline void put(std::string_view text, Word* words) {
  static constexpr auto masks = [] {
    std::array<std::array<Word, 2>, short_text_bytes + 1> bytes_kept{};
    for (std::size_t size = 0; size <= short_text_bytes; ++size) {
      for (std::size_t i = 0; i < size; ++i) bytes_kept[size][i / 8] |= Word{0xFF} << (i % 8 * 8);
    }
    return bytes_kept;
  }();
  if (text.size() > short_text_bytes) {
    words[0] = reinterpret_cast<Word>(text.data());
    words[1] = text.size() | PackedRows::long_text;
    return;
  }
  // Chosen without a branch, since NULLs may fall at random.
  const void* bytes = std::array<const void*, 2>{text.data(), masks.data()}[text.empty() ? 1 : 0];
  Word loaded[2];
  std::memcpy(loaded, bytes, sizeof loaded);
  words[0] = loaded[0] & masks[text.size()][0];
  words[1] = (loaded[1] & masks[text.size()][1]) | Word{text.size()} << 56;
}

inline bool is_long(const Word* words) { return words[1] >= PackedRows::long_text; }

/// Not for a NULL. A short string is returned in place.
inline std::string_view text_of(const Word* words) {
  if (is_long(words)) return {std::bit_cast<const char*>(words[0]), words[1] & ~PackedRows::long_text};
  return {reinterpret_cast<const char*>(words), words[1] >> 56};
}

[[gnu::flatten]] inline Word hash(Word word, Word seed) {
  return XXH3_64bits_withSeed(&word, sizeof word, seed);
}

}  // namespace weir::key_words
