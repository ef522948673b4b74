#include "runtime/formats/tiles.hpp"

#include "dsl/types.hpp"
#include "runtime/formats/bytes64.hpp"

// Wide vectors are passed only between inlined functions of this file, so no calling convention is at stake.
#pragma GCC diagnostic ignored "-Wpsabi"

namespace weir {
namespace {

// A word is eight bytes of text, the first lowest.
using Word = std::uint64_t;

constexpr Word ones = 0x0101010101010101;
constexpr Word tops = 0x80 * ones;

constexpr Word word_of(std::string_view text) {
  Word word = 0;
  for (std::size_t i = 0; i < 8; ++i) word |= Word{static_cast<std::uint8_t>(text[i])} << 8 * i;
  return word;
}

constexpr std::uint32_t longest_number = 24;

struct NumberText {
  alignas(64) Lanes<Word> sizes;
  /// The last eight bytes, then those before them.
  std::array<Lanes<Word>, longest_number / 8> words;
};

struct TimeText {
  alignas(64) Lanes<Word> sizes;
  Lanes<Word> last_words;
  std::array<Lanes<Word>, 4> words;
  bool one_date = false;
  /// If not, `last_words` is not set, and a cell with an offset is left unread.
  bool has_offsets = true;
};

/// Works on a word of each of several rows at once. A condition is a word of all ones or all zeros.
template <class Vectors>
struct Rowwise {
  using W = typename Vectors::Words;
  static constexpr std::size_t step = sizeof(W) / sizeof(Word);

  [[gnu::always_inline]] static W get(const Lanes<Word>& lanes, std::size_t row) {
    W words;
    std::memcpy(&words, &lanes[row], sizeof words);
    return words;
  }
  [[gnu::always_inline]] static void put(Lanes<Word>& lanes, std::size_t row, const W& words) {
    std::memcpy(&lanes[row], &words, sizeof words);
  }

  // Conditions come from signs: GCC compiles a comparison for the function's own target, not for its
  // caller's.
  [[gnu::always_inline]] static W negative(const W& a) {
    return reinterpret_cast<W>(reinterpret_cast<typename Vectors::SignedWords>(a) >> 63);
  }
  [[gnu::always_inline]] static W nonzero(const W& a) { return negative(a | -a); }
  /// These three are for words without their top bit.
  [[gnu::always_inline]] static W above(const W& a, Word b) { return negative(b - a); }
  [[gnu::always_inline]] static W below(const W& a, Word b) { return negative(a - b); }
  [[gnu::always_inline]] static W equal(const W& a, Word b) { return negative((a ^ b) - 1); }

  [[gnu::always_inline]] static W byte_at(const W& words, int index) { return words >> 8 * index & 0xff; }

  /// A mask of the first `count` bytes, where `count` may be below 0 or above 8.
  [[gnu::always_inline]] static W first_bytes(const W& count) {
    return ~(~W{} << (count << 3 & 63) & below(count, 8)) & ~negative(count);
  }

  /// Has the top bit of a byte set if any byte of `values` is above its byte of `most`.
  [[gnu::always_inline]] static W excess(const W& values, Word most) {
    return (values | (values + (~tops - most))) & tops;
  }

  /// Each digit with the one after it, as a number of two digits.
  [[gnu::always_inline]] static W pairs_of(const W& digits) { return digits * 10 + (digits >> 8); }

  [[gnu::always_inline]] static W number_of(const W& digits) {
    W twos = pairs_of(digits) & 0x00ff00ff00ff00ff;
    W fours = (twos * 100 + (twos >> 16)) & 0x0000ffff0000ffff;
    return (fours & 0xffffffff) * 10'000 + (fours >> 32);
  }

  /// The lowest bit is at the top of the first byte that equals `wanted`; higher bits mean nothing.
  [[gnu::always_inline]] static W find_byte(const W& words, Word wanted) {
    return ((words ^ wanted * ones) - ones) & ~(words ^ wanted * ones) & tops;
  }

  /// `tile.minus` comes with each cell's first byte.
  [[gnu::always_inline]] static void read_numbers(NumberTile& tile, const NumberText& text, std::size_t rows,
                                                  std::size_t words, std::array<char, 2> marks) {
    for (std::size_t row = 0; row < rows; row += step) {
      W size = get(text.sizes, row);
      // Without its digits, a minus is left in the text and fails there.
      W minus = equal(get(tile.minus, row), '-') & above(size, 1) & 1;
      size -= minus;
      W digits{}, places{}, was_marked{};
      W faults = above(size, longest_number);
      for (std::size_t index = words; index-- > 0;) {
        W word = (get(text.words[index], row) ^ '0' * ones) & ~first_bytes(8 * index + 8 - size);
        W found = (find_byte(word, static_cast<Word>(marks[0] ^ '0')) |
                   find_byte(word, static_cast<Word>(marks[1] ^ '0'))) >>
                  7;
        W mark = found & -found;
        W marked = above(mark, 0);
        // The bytes before the mark move up by one, which closes the gap.
        W after_mark = -(mark << 8) | ~marked;
        word = (word & after_mark) | (word & (mark - 1) & marked) << 8;
        faults |= excess(word, 9 * ones) | (marked & was_marked);
        was_marked |= marked;
        places += (after_mark & ones) * ones >> 56 & was_marked;
        if (index + 1 < words) {
          faults |= ~negative(digits - (100'000'000'000 + (marked & 900'000'000'000)));
          digits *= 100'000'000 - (marked & 90'000'000);
        }
        digits += number_of(word);
      }
      faults |= was_marked & equal(size, 1);
      put(tile.digits, row, digits);
      put(tile.places, row, places | (nonzero(faults) & 64));
      put(tile.minus, row, minus);
    }
  }

  /// Days from 1970 as calendar::midnight counts them, dividing by multiplying.
  [[gnu::always_inline]] static W days_of(const W& century, const W& year, const W& month, const W& day,
                                          W& faults) {
    W leap = equal((year | (century & equal(year, 0))) & 3, 0) & equal(month, 2) & 1;
    W length = 28 + ((W{} + 0x3bbeecc) >> (month << 1 & 63) & 3) + leap;
    faults |= negative((month - 1) | (12 - month) | (day - 1) | (length - day));
    W early = below(month, 3);
    W years = century * 100 + year + 400 + early;
    W centuries = years * 5243 >> 19;
    W in_year = (979 * (month + (early & 12)) - 2919) >> 5;
    return years * 365 + (years >> 2) - centuries + (centuries >> 2) + in_year + day - 719'469 - 146'097;
  }

  /// Minutes east of UTC in an offset at the end of `last`, and in `size` its bytes.
  [[gnu::always_inline]] static W offset_of(const W& last, W& size, W& faults) {
    W zulu = equal(last >> 56, 'Z');
    // Plus and minus differ by two.
    W six = equal((byte_at(last, 2) - '+') & 0xfd, 0) & ~zulu;
    W five = equal((byte_at(last, 3) - '+') & 0xfd, 0) & ~(zulu | six);
    W three = equal((byte_at(last, 5) - '+') & 0xfd, 0) & ~(zulu | six | five);
    size = (zulu & 1) | (six & 6) | (five & 5) | (three & 3);
    W spelt = (last >> 16 & six) | (((last >> 24 & 0xffffff) | Word{':'} << 24 | last >> 48 << 32) & five) |
              ((last >> 40 | (word_of(":00     ") & 0xffffff) << 24) & three);
    W digits = (spelt ^ (word_of("+00:00  ") & 0xffffffffffff)) & (six | five | three);
    W pairs = pairs_of(digits);
    faults |= excess(digits, 0x090500090200 | ('+' ^ '-')) | above(byte_at(pairs, 1), 23);
    W west = above(digits & 0xff, 0);
    return ((byte_at(pairs, 1) * 60 + byte_at(pairs, 4)) ^ west) - west;
  }

  /// Leaves in `tile.times` the minute at which each date starts, and in `tile.kinds` its faults.
  [[gnu::always_inline]] static void read_dates(TimeTile& tile, const TimeText& text, std::size_t rows) {
    W minutes{}, faults{};
    for (std::size_t row = 0; row < rows; row += step) {
      if (row == 0 || !text.one_date) {
        W date = get(text.words[0], row) ^ word_of("0000-00-");
        W day = (get(text.words[1], row) ^ '0' * ones) & 0xffff;
        faults = excess(date, 0x0009010009090909) | excess(day, 0x0903);
        date = pairs_of(date);
        minutes =
            days_of(byte_at(date, 0), byte_at(date, 2), byte_at(date, 5), byte_at(pairs_of(day), 0), faults) *
            1440;
      }
      put(tile.times, row, minutes);
      put(tile.kinds, row, faults);
    }
  }

  [[gnu::always_inline]] static void read_times(TimeTile& tile, const TimeText& text, std::size_t rows) {
    read_dates(tile, text, rows);
    for (std::size_t row = 0; row < rows; row += step) {
      W size = get(text.sizes, row);
      W faults = get(tile.kinds, row);
      W offset_size{}, east{};
      if (text.has_offsets)
        east = offset_of(get(text.last_words, row) & above(size, 16), offset_size, faults);
      size -= offset_size;
      // A date has 10 bytes, 16 with minutes, 19 with seconds, and 21 or more with a fraction.
      constexpr Word sizes = 1 << 10 | 1 << 16 | 1 << 19 | Word{0xfff} << 21;
      faults |= above(size, 32) | (~((W{} + sizes) >> (size & 63)) & 1);

      W clock = (get(text.words[1], row) ^ word_of("00T00:00")) & first_bytes(size - 8);
      W seconds = (get(text.words[2], row) ^ word_of(":00.0000")) & first_bytes(size - 16);
      W fraction = (get(text.words[3], row) ^ word_of("00000000")) & first_bytes(size - 24);
      clock &= ~(equal(byte_at(clock, 2), 'T' ^ ' ') & 0xff0000);
      faults |= excess(clock, 0x0905000902000903) | excess(seconds, 0x0909090900090500) |
                excess(fraction, 9 * ones);

      clock = pairs_of(clock);
      faults |= above(byte_at(clock, 3), 23);
      W minutes = get(tile.times, row) + byte_at(clock, 3) * 60 + byte_at(clock, 6) - east;
      W micros = number_of((seconds >> 8 & 0xffff) | seconds >> 32 << 16 | fraction << 48);
      put(tile.times, row, minutes * Word{minute} + micros);
      put(tile.kinds, row,
          (nonzero(faults) & Word{TimeTile::unread}) | (above(offset_size, 0) & Word{TimeTile::with_offset}) |
              (above(size, 19) & Word{TimeTile::with_fraction}));
    }
  }
};

void copy_times(TimeText& out, const char* text, Cells cells, std::size_t rows) {
  // A column seldom has times both with and without an offset, so the first cell speaks for all.
  std::string_view first = cells.bounds(0).in(text);
  out.has_offsets = first.size() < 19 || first.find_first_of("Z+-", 16) != std::string_view::npos;
  const auto date = load<std::array<Word, 2>>(first.data());
  Word other_months = 0, other_days = 0;
  for (std::size_t row = 0; row < rows; ++row) {
    Cell cell = cells.bounds(row);
    const char* at = text + cell.begin();
    other_months |= (out.words[0][row] = load<Word>(at)) ^ date[0];
    other_days |= (out.words[1][row] = load<Word>(at + 8)) ^ date[1];
    out.words[2][row] = load<Word>(at + 16);
    out.words[3][row] = load<Word>(at + 24);
    out.sizes[row] = cell.size();
  }
  out.one_date = (other_months | (other_days & 0xffff)) == 0;
  for (std::size_t row = 0; row < rows && out.has_offsets; ++row) {
    out.last_words[row] = load<Word>(text + std::max(cells.bounds(row).after, 8U) - 8);
  }
}

/// The two digits of the month whose name starts with the three letters at `at`, or "00".
Word month_digits(const char* at) {
  constexpr std::string_view months = "jan feb mar apr may jun jul aug sep oct nov dec ";
  std::uint32_t letters = (load<std::uint32_t>(at) & 0xffffff) | 0x20202020;
  std::uint32_t month = 0;
  for (std::uint32_t n = 0; n < 12; ++n)
    month += load<std::uint32_t>(&months[4 * std::size_t{n}]) == letters ? n + 1 : 0;
  return ('0' + month / 10) | ('0' + month % 10) << 8;
}

/// Spells each cell that matches the layout as ISO 8601, and leaves the others empty.
void respell(TimeText& out, const char* text, Cells cells, std::size_t rows, const FixedLayout& layout) {
  std::array<std::uint32_t, 6> offsets{};
  std::array<Word, 6> masks{};
  for (std::size_t field = 0; field < offsets.size(); ++field) {
    offsets[field] = layout.fields[field].value_or(0);
    masks[field] = !layout.fields[field] ? 0 : field == 0 ? 0xffffffff : 0xffff;
  }
  const auto pattern = load<std::array<Bytes16, 2>>(layout.pattern.data());
  auto matches = [&](const char* cell, std::size_t half) {
    return bits_of((load<Bytes16>(cell + 16 * half) == pattern[half]) | (pattern[half] == 0)) == 0xffff;
  };
  const std::uint32_t fixed_size = layout.size;
  for (std::size_t row = 0; row < rows; ++row) {
    Cell cell = cells.bounds(row);
    const char* at = text + cell.begin();
    bool sound = cell.size() >= fixed_size && matches(at, 0) && matches(at, 1) && cell.after >= 8;
    out.sizes[row] = sound ? 19 + cell.size() - fixed_size : 0;
    auto field = [&](std::size_t index) {
      return (load<std::uint32_t>(at + offsets[index]) & masks[index]) |
             (masks[index] == 0 ? '0' << 8 | '0' : 0);
    };
    const char* tail = sound ? at + fixed_size : at;
    Word month = layout.month_by_name ? month_digits(at + offsets[1]) : field(1);
    out.words[0][row] = field(0) | month << 40 | Word{'-'} << 32 | Word{'-'} << 56;
    out.words[1][row] = field(2) | field(3) << 24 | field(4) << 48 | Word{'T'} << 16 | Word{':'} << 40;
    out.words[2][row] = ':' | field(5) << 8 | load<Word>(tail) << 24;
    out.words[3][row] = load<Word>(tail + 5);
    // Only what follows the pattern may be taken for an offset.
    std::uint32_t stale_bits = 8 * (8 - std::min(cell.size() - fixed_size, 8U));
    out.last_words[row] =
        sound && stale_bits < 64 ? load<Word>(text + cell.after - 8) >> stale_bits << stale_bits : 0;
  }
}

}  // namespace

void NumberTile::read(const char* text, Cells cells, std::size_t rows, std::array<char, 2> marks) {
  NumberText copied;
  // A number too near the start of the text for its words to be copied counts as too long.
  auto end_of = [&](Cell cell) { return text + std::max(cell.after, longest_number); };
  std::uint32_t longest = 0;
  for (std::size_t row = 0; row < rows; ++row) {
    Cell cell = cells.bounds(row);
    minus[row] = static_cast<std::uint8_t>(text[cell.begin()]);
    copied.sizes[row] = cell.after < longest_number ? 2 * longest_number : cell.size();
    copied.words[0][row] = load<Word>(end_of(cell) - 8);
    longest = std::max(longest, cell.size());
  }
  std::size_t words = longest <= 8 ? 1 : longest <= 16 ? 2 : 3;
  for (std::size_t index = 1; index < words; ++index) {
    for (std::size_t row = 0; row < rows; ++row) {
      copied.words[index][row] = load<Word>(end_of(cells.bounds(row)) - 8 * index - 8);
    }
  }
  with_vectors(
      [&]<class Vectors>(Vectors) { Rowwise<Vectors>::read_numbers(*this, copied, rows, words, marks); });
}

void TimeTile::read(const char* text, Cells cells, std::size_t rows, const FixedLayout* layout) {
  TimeText copied;
  if (layout != nullptr)
    respell(copied, text, cells, rows, *layout);
  else
    copy_times(copied, text, cells, rows);
  with_vectors([&]<class Vectors>(Vectors) { Rowwise<Vectors>::read_times(*this, copied, rows); });
}

}  // namespace weir
