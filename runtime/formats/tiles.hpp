// Numbers and timestamps in their usual spellings, read for a tile of rows at once. Eight bytes of each cell
// are copied side by side, and loops without branches then work on all of them with the widest vectors.
//
// What a tile reads is what parse_value.hpp would read; any other cell is marked and left to it. A tile
// reads up to Buffer::padding bytes past the text.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "runtime/formats/cells.hpp"

namespace weir {

/// A multiple of any vector's lanes, but no power of two: the arrays of a tile would share cache sets.
inline constexpr std::size_t tile_rows = 136;

template <class T>
using Lanes = std::array<T, tile_rows>;

/// Each number is digits / 10^places, and below 10^19 without its mark. An empty cell is zero.
struct NumberTile {
  static constexpr std::uint64_t most_places = 19;

  /// Either of `marks` may be the decimal mark.
  void read(const char* text, Cells cells, std::size_t rows, std::array<char, 2> marks);

  alignas(64) Lanes<std::uint64_t> digits;
  /// Above `most_places` for a cell that was not read.
  Lanes<std::uint64_t> places;
  /// 1 or 0.
  Lanes<std::uint64_t> minus;
};

/// A layout whose fields have their places when they are written with all their digits.
struct FixedLayout {
  /// Offsets of the year's four digits, and of the two of the month, day, hour, minute and second.
  std::array<std::optional<std::uint32_t>, 6> fields;
  /// The month is the first three letters of its name instead.
  bool month_by_name = false;
  /// All before the fraction and offset, with zero for each byte of a field.
  std::array<char, 32> pattern{};
  std::uint32_t size = 0;
  /// A bit for each TimeTile::Kind that matches the layout.
  std::uint32_t kinds = 0;
};

/// 2024-05-01T09:05:00.5+08:00, with a space or a T, with or without its later parts. Offsets may also be
/// Z, +0800 or +08.
struct TimeTile {
  /// The first two are bits.
  enum Kind : std::uint64_t { with_fraction = 1, with_offset = 2, unread = 4 };

  /// With a layout, its fields are first put in the order above.
  void read(const char* text, Cells cells, std::size_t rows, const FixedLayout* layout);

  /// The bits of a Micros: an instant if the cell has an offset, else a local time.
  alignas(64) Lanes<std::uint64_t> times;
  Lanes<std::uint64_t> kinds;
};

}  // namespace weir
