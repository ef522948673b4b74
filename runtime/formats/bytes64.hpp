// Searches of 64 bytes at once, one bit for each byte, with the widest vectors that this processor has.
#pragma once

#include <algorithm>
#include <cstdint>

#include "runtime/formats/bytes16.hpp"
#include "runtime/formats/vector_width.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace weir {

struct PlainVectors {
  using Words = std::uint64_t __attribute__((vector_size(16)));
  using SignedWords = std::int64_t __attribute__((vector_size(16)));

  static std::uint64_t find(const char* block, char c) {
    auto part = [&](int at) {
      return std::uint64_t{bits_of(load<Bytes16>(block + at) == static_cast<std::uint8_t>(c))} << at;
    };
    return part(0) | part(16) | part(32) | part(48);
  }

  /// Each bit becomes the parity of the bits up to it.
  static std::uint64_t running_parity(std::uint64_t bits) {
#pragma GCC unroll 6
    for (int shift = 1; shift < 64; shift *= 2) bits ^= bits << shift;
    return bits;
  }

  /// Writes `base` plus the number of each set bit, and may scribble on 64 places in all.
  static std::uint32_t* list(std::uint64_t bits, std::uint32_t base, std::uint32_t* out) {
    std::uint32_t* end = out + std::popcount(bits);
    // In eights, so that the number of turns is easy to predict.
    do {
#pragma GCC unroll 8
      for (int i = 0; i < 8; ++i, bits &= bits - 1) {
        out[i] = base + static_cast<std::uint32_t>(std::countr_zero(bits | 1ULL << 63));
      }
      out += 8;
    } while (out < end);
    return end;
  }

  /// Copies the bytes whose bits are set, and returns the end. Reads and writes up to 64 bytes beyond them.
  static char* copy_marked(const char* block, std::uint64_t bits, char* out) {
    while (bits != 0) {
      const int start = std::countr_zero(bits);
      out = copy_in_steps<32>(out, block + start, static_cast<std::size_t>(std::countr_one(bits >> start)));
      bits &= bits + (bits & -bits);
    }
    return out;
  }
};

#ifdef __x86_64__
#define WEIR_AVX2 gnu::target("avx2,bmi,popcnt,pclmul")
#define WEIR_AVX512 gnu::target("avx512f,avx512bw,avx512dq,avx512vl,avx512vbmi2,bmi,popcnt,pclmul")

struct Avx2Vectors : PlainVectors {
  using Words = std::uint64_t __attribute__((vector_size(32)));
  using SignedWords = std::int64_t __attribute__((vector_size(32)));

  [[WEIR_AVX2]] static std::uint64_t find(const char* block, char c) {
    const auto* halves = reinterpret_cast<const __m256i*>(block);
    auto low = _mm256_movemask_epi8(_mm256_cmpeq_epi8(_mm256_loadu_si256(halves), _mm256_set1_epi8(c)));
    auto high = _mm256_movemask_epi8(_mm256_cmpeq_epi8(_mm256_loadu_si256(halves + 1), _mm256_set1_epi8(c)));
    return static_cast<std::uint32_t>(low) | std::uint64_t{static_cast<std::uint32_t>(high)} << 32;
  }

  [[WEIR_AVX2]] static std::uint64_t running_parity(std::uint64_t bits) {
    __m128i product =
        _mm_clmulepi64_si128(_mm_cvtsi64_si128(static_cast<std::int64_t>(bits)), _mm_set1_epi8(-1), 0);
    return static_cast<std::uint64_t>(_mm_cvtsi128_si64(product));
  }

  template <class Body>
  [[WEIR_AVX2, gnu::flatten]] static auto run(Body body) {
    return body(Avx2Vectors{});
  }
};

struct Avx512Vectors : Avx2Vectors {
  using Words = std::uint64_t __attribute__((vector_size(64)));
  using SignedWords = std::int64_t __attribute__((vector_size(64)));

  [[WEIR_AVX512]] static std::uint64_t find(const char* block, char c) {
    return _mm512_cmpeq_epi8_mask(_mm512_loadu_si512(block), _mm512_set1_epi8(c));
  }

  [[WEIR_AVX512]] static std::uint32_t* list(std::uint64_t bits, std::uint32_t base, std::uint32_t* out) {
    static constexpr auto counting = [] {
      std::array<std::uint8_t, 64> numbers{};
      for (std::size_t i = 0; i < numbers.size(); ++i) numbers[i] = static_cast<std::uint8_t>(i);
      return numbers;
    }();
    std::uint32_t* end = out + std::popcount(bits);
    __m512i packed = _mm512_maskz_compress_epi8(bits, _mm512_loadu_si512(counting.data()));
    do {
      __m512i first = _mm512_maskz_cvtepu8_epi32(0xffff, _mm512_maskz_extracti32x4_epi32(0xf, packed, 0));
      _mm512_storeu_si512(out, _mm512_add_epi32(first, _mm512_set1_epi32(static_cast<int>(base))));
      packed = _mm512_maskz_alignr_epi32(0xffff, packed, packed, 4);
      out += 16;
    } while (out < end);
    return end;
  }

  [[WEIR_AVX512]] static char* copy_marked(const char* block, std::uint64_t bits, char* out) {
    _mm512_storeu_si512(out, _mm512_maskz_compress_epi8(bits, _mm512_loadu_si512(block)));
    return out + std::popcount(bits);
  }

  template <class Body>
  [[WEIR_AVX512, gnu::flatten]] static auto run(Body body) {
    return body(Avx512Vectors{});
  }
};
#endif

/// Calls `body` with one of the types above. It is compiled once for each, with all that it calls inlined.
template <class Body>
auto with_vectors(Body body) {
#ifdef __x86_64__
  if (vector_width() == VectorWidth::avx512) return Avx512Vectors::run(body);
  if (vector_width() == VectorWidth::avx2) return Avx2Vectors::run(body);
#endif
  return body(PlainVectors{});
}

/// The bits from each opening quote up to, but not including, its closing one. `carry` is all ones if the
/// block starts within quotes, and is set for the next block.
template <class Vectors>
std::uint64_t within_quotes(std::uint64_t quotes, std::uint64_t& carry) {
  quotes = Vectors::running_parity(quotes) ^ carry;
  carry = 0 - (quotes >> 63);
  return quotes;
}

}  // namespace weir
