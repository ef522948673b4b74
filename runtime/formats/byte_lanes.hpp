// Sixteen bytes at a time. Loads and stores run past the end of the text, into a Buffer's padding.
#pragma once

#include <cstddef>
#include <cstring>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace weir::lanes {

inline constexpr std::size_t count = 16;

/// Signed, so that a byte outside ASCII is below zero.
using Bytes = signed char __attribute__((vector_size(count)));

inline Bytes load(const char* from) {
  Bytes bytes;
  std::memcpy(&bytes, from, count);
  return bytes;
}

inline void store(char* to, Bytes bytes) { std::memcpy(to, &bytes, count); }

/// A bit for each lane that is below zero, as the true lanes of a comparison are.
inline unsigned bits(Bytes bytes) {
#ifdef __SSE2__
  return static_cast<unsigned>(_mm_movemask_epi8(reinterpret_cast<__m128i>(bytes)));
#else
  unsigned found = 0;
  for (std::size_t lane = 0; lane < count; ++lane) found |= (bytes[lane] < 0 ? 1U : 0U) << lane;
  return found;
#endif
}

/// The bits of the first `size` lanes.
inline unsigned first(std::size_t size) { return (1U << (size < count ? size : count)) - 1; }

/// Returns the end of the copy. Moves whole steps of `Step` bytes, and at least one.
template <std::size_t Step = count>
char* copy(char* to, const char* from, std::size_t size) {
  std::size_t done = 0;
  do {
    std::memcpy(to + done, from + done, Step);
    done += Step;
  } while (done < size);
  return to + size;
}

}  // namespace weir::lanes
