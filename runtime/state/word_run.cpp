// A run is: its least word (i64), a unit (u32), a width in bits (u8, 1 to 64), then a text with each word's
// distance from the least, in units. Word i belongs to lane i modulo 8. Each lane fills u64s from their low
// bit up, and the text has the first u64 of every lane, then the second, and so on.
#include "runtime/state/word_run.hpp"

#include <algorithm>
#include <array>

#include "runtime/formats/bytes64.hpp"
#include "runtime/state/codec.hpp"

namespace weir {
namespace {

constexpr std::size_t lane_count = 8;
using Lanes = std::uint64_t __attribute__((vector_size(lane_count * 8)));
/// A word of each lane in memory, at any alignment.
struct [[gnu::packed, gnu::may_alias]] Round {
  Lanes lanes;
};
static_assert(sizeof(Lanes) <= Buffer::padding);

std::size_t rounds_of(std::size_t words) { return (words + lane_count - 1) / lane_count; }
std::size_t packed_bytes(std::size_t words, unsigned width) {
  return (rounds_of(words) * width + 63) / 64 * sizeof(Lanes);
}

/// Divides by a multiplication. A number that is no multiple gives more than any true quotient.
struct Unit {
  std::uint32_t size;
  int twos = std::countr_zero(size);
  /// Of the odd part, modulo 2^64, by Newton's method.
  std::uint64_t inverse = [odd = std::uint64_t{size} >> twos] {
    std::uint64_t guess = odd;
    while (guess * odd != 1) guess *= 2 - guess * odd;
    return guess;
  }();

  std::uint64_t divide(std::uint64_t number) const {
    std::uint64_t product = number * inverse;
    return product >> twos | product << (63 - twos) << 1;
  }
};

/// Most times are whole seconds or milliseconds.
constexpr std::array<Unit, 2> round_units{Unit{1'000'000}, Unit{1000}};

struct Scale {
  std::uint64_t least = 0;
  Unit unit{1};
  unsigned width = 1;
};

Scale scale_of(std::span<const std::int64_t> words) {
  std::int64_t least = words.empty() ? 0 : words[0];
  std::int64_t greatest = least;
  for (std::int64_t word : words) {
    least = std::min(least, word);
    greatest = std::max(greatest, word);
  }
  Scale scale{static_cast<std::uint64_t>(least)};
  std::uint64_t spread = static_cast<std::uint64_t>(greatest) - scale.least;
  for (Unit unit : round_units) {
    if (spread == 0 || spread % unit.size != 0) continue;
    std::uint64_t most = 0;
    for (std::uint64_t word : words) most = std::max(most, unit.divide(word - scale.least));
    if (most != spread / unit.size) continue;
    scale.unit = unit;
    break;
  }
  scale.width = std::bit_width(spread / scale.unit.size | 1);
  return scale;
}

void pack(const Round* distances, std::size_t rounds, unsigned width, Round* out) {
  Lanes pending{};
  unsigned filled = 0;
  for (std::size_t round = 0; round < rounds; ++round) {
    pending |= distances[round].lanes << filled;
    filled += width;
    if (filled < 64) continue;
    out++->lanes = pending;
    filled -= 64;
    pending = distances[round].lanes >> 1 >> (width - filled - 1);
  }
  if (filled > 0) out->lanes = pending;
}

}  // namespace

void put_word_run(Writer& out, Buffer& words) {
  const std::size_t count = words.size() / sizeof(std::int64_t);
  const Scale scale = with_vectors([&](auto) { return scale_of({words.as<std::int64_t>(), count}); });
  out.put(scale.least);
  out.put(scale.unit.size);
  out.put(static_cast<std::uint8_t>(scale.width));
  out.put_text_in_place(packed_bytes(count, scale.width), [&](char* text) {
    with_vectors([scale, count, text, distances = words.as<std::uint64_t>()](auto) {
      for (std::size_t i = 0; i < count; ++i) distances[i] = scale.unit.divide(distances[i] - scale.least);
      std::fill(distances + count, distances + rounds_of(count) * lane_count, 0);
      pack(reinterpret_cast<const Round*>(distances), rounds_of(count), scale.width,
           reinterpret_cast<Round*>(text));
    });
  });
}

void get_word_run(Reader& in, void* words, std::size_t count) {
  auto least = in.get<std::uint64_t>();
  std::uint64_t unit = in.get<std::uint32_t>();
  unsigned width = in.get<std::uint8_t>();
  std::string_view text = in.get_text();
  Reader::require(width >= 1 && width <= 64 && text.size() == packed_bytes(count, width));
  with_vectors([=](auto) {
    const auto* packed = reinterpret_cast<const Round*>(text.data());
    std::uint64_t mask = ~std::uint64_t{0} >> (64 - width);
    for (std::size_t round = 0, bit = 0; round < rounds_of(count); ++round, bit += width) {
      Lanes distances = packed[bit / 64].lanes >> bit % 64;
      if (bit % 64 + width > 64) distances |= packed[bit / 64 + 1].lanes << (64 - bit % 64);
      static_cast<Round*>(words)[round].lanes = (distances & mask) * unit + least;
    }
  });
}

}  // namespace weir
