// Sixteen bytes at once, with what every processor of the target has. Loads and stores ignore
// alignment, and may run past the end of the text, into a Buffer's padding.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace weir {

using Bytes16 = std::uint8_t __attribute__((vector_size(16)));
/// Here a byte outside ASCII is below zero.
using Chars16 = signed char __attribute__((vector_size(16)));

template <class T>
inline T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

inline void store16(char* to, Chars16 bytes) { std::memcpy(to, &bytes, sizeof bytes); }

/// Returns the end of the copy. Moves whole steps of `Step` bytes, and at least one.
template <std::size_t Step = 16>
inline char* copy_in_steps(char* to, const char* from, std::size_t size) {
  std::size_t done = 0;
  do {
    std::memcpy(to + done, from + done, Step);
    done += Step;
  } while (done < size);
  return to + size;
}

/// The bits of the first `count` lanes.
inline std::uint32_t first_lanes(std::size_t count) { return (1U << (count < 16 ? count : 16)) - 1; }

/// A bit for each lane whose top bit is set, as it is where a comparison holds. The first byte is lowest.
template <class Comparison>
inline std::uint32_t bits_of(Comparison lanes) {
#ifdef __SSE2__
  return static_cast<std::uint32_t>(_mm_movemask_epi8(std::bit_cast<__m128i>(lanes)));
#else
  constexpr std::uint64_t tops = 0x8080808080808080;
  constexpr std::uint64_t gather = 0x0002040810204081;
  auto words = std::bit_cast<std::array<std::uint64_t, 2>>(lanes);
  return static_cast<std::uint32_t>((words[0] & tops) * gather >> 56 | (words[1] & tops) * gather >> 56 << 8);
#endif
}

/// All ones in the last `count` bytes; `count` may be up to 32.
inline Bytes16 last_bytes(std::uint32_t count) {
  alignas(64) static constexpr std::array<std::uint64_t, 6> zeros_then_ones{0, 0, ~0ULL, ~0ULL, ~0ULL, ~0ULL};
  return load<Bytes16>(reinterpret_cast<const char*>(zeros_then_ones.data()) + count);
}

/// The number that sixteen digits of 0 to 9 spell.
inline std::uint64_t number_of(Bytes16 digits) {
#ifdef __SSE2__
  // Hidden from the compiler, which would turn one multiplication into four shifts and additions.
  __m128i ten_and_one = _mm_set1_epi16(10 << 8 | 1);
  asm("" : "+x"(ten_and_one));
  __m128i twos = _mm_srli_epi16(_mm_mullo_epi16(std::bit_cast<__m128i>(digits), ten_and_one), 8);
  __m128i fours = _mm_madd_epi16(twos, _mm_set1_epi32(1 << 16 | 100));
  __m128i eights = _mm_madd_epi16(_mm_packs_epi32(fours, fours), _mm_set1_epi32(1 << 16 | 10'000));
  auto halves = static_cast<std::uint64_t>(_mm_cvtsi128_si64(eights));
  return (halves & 0xffffffff) * 100'000'000 + (halves >> 32);
#else
  auto eight = [](std::uint64_t word) {
    word = (word * (10 << 8 | 1) >> 8) & 0x00ff00ff00ff00ff;
    word = (word * (100 << 16 | 1) >> 16) & 0x0000ffff0000ffff;
    return word * (std::uint64_t{10'000} << 32 | 1) >> 32;
  };
  auto words = std::bit_cast<std::array<std::uint64_t, 2>>(digits);
  return eight(words[0]) * 100'000'000 + eight(words[1]);
#endif
}

}  // namespace weir
