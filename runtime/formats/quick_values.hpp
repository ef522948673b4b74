// The usual spellings of values, read with few branches. Each reader gives what parse_value.hpp would give,
// or returns false and leaves the text to it. Empty text reads as zero.
//
// They read `quick::margin` bytes before the text, and up to Buffer::padding bytes after it.
#pragma once

#include "runtime/data/decimal.hpp"
#include "runtime/formats/bytes16.hpp"
#include "runtime/formats/calendar.hpp"
#include "runtime/formats/parse_value.hpp"
#include "runtime/formats/text.hpp"

namespace weir::quick {

inline constexpr std::uint32_t margin = 17;
inline constexpr std::uint32_t most_digits = 19;

inline constexpr auto powers = [] {
  std::array<std::uint64_t, most_digits + 1> tens{1};
  for (std::size_t n = 1; n < tens.size(); ++n) tens[n] = tens[n - 1] * 10;
  return tens;
}();

/// The last `count` bytes as a number.
inline bool last_digits(Bytes16 text, std::uint32_t count, std::uint64_t& value) {
  Bytes16 digits = (text - '0') & last_bytes(count);
  value = number_of(digits);
  return bits_of(digits <= 9) == 0xffff;
}

inline bool digits_before(const char* end, std::uint32_t count, std::uint64_t& value) {
  if (count <= 16) [[likely]]
    return last_digits(load<Bytes16>(end - 16), count, value);
  std::uint64_t head = 0;
  if (count > most_digits || !last_digits(load<Bytes16>(end - 32), count - 16, head)) return false;
  bool sound = last_digits(load<Bytes16>(end - 16), 16, value);
  value += head * powers[16];
  return sound;
}

template <class T>
T with_sign(T magnitude, std::uint32_t minus) {
  return (magnitude ^ -static_cast<T>(minus)) + minus;
}

struct Int {
  bool operator()(const char* text, std::uint32_t size, std::int64_t& value) const {
    // Without its digits, a minus is left in the text and fails there.
    std::uint32_t minus = (*text == '-') & (size > 1);
    std::uint64_t magnitude = 0;
    if (!digits_before(text + size, size - minus, magnitude)) return false;
    if (size > 16 && magnitude >> 63 != 0) return false;
    value = with_sign(static_cast<std::int64_t>(magnitude), minus);
    return true;
  }
};

/// The number digits / 10^places.
struct Fixed {
  std::uint64_t digits;
  std::uint32_t places;
  std::uint32_t minus;
};

/// The two characters that may be the decimal mark, each in every byte.
struct Marks {
  Bytes16 one;
  Bytes16 other;

  explicit Marks(char first, char second)
      : one(Bytes16{} + static_cast<std::uint8_t>(first)),
        other(Bytes16{} + static_cast<std::uint8_t>(second)) {}

  bool read(const char* text, std::uint32_t size, Fixed& number) const {
    const char* end = text + size;
    number.minus = (*text == '-') & (size > 1);
    size -= number.minus;
    if (size > 16) [[unlikely]]
      return read_long(end, size, number);
    auto last = load<Bytes16>(end - 16);
    std::uint32_t marks = bits_of(std::bit_cast<Bytes16>((last == one) | (last == other)) & last_bytes(size));
    std::uint32_t marked = (marks != 0) & (size > 1);
    // 31 without a mark. The bytes before the mark move up by one, which closes the gap.
    auto places = static_cast<std::uint32_t>(15 - std::countr_zero(marks | 1 << 16)) & 31;
    Bytes16 after_mark = last_bytes(places | (marked ^ 1) << 4);
    number.places = places & (0 - marked);
    return last_digits((last & after_mark) | (load<Bytes16>(end - 17) & ~after_mark), size - marked,
                       number.digits);
  }

 private:
  bool read_long(const char* end, std::uint32_t size, Fixed& number) const {
    auto first = load<Bytes16>(end - size);
    std::uint32_t marks = bits_of((first == one) | (first == other));
    number.places = 0;
    if (marks == 0) return digits_before(end, size, number.digits);
    auto before = static_cast<std::uint32_t>(std::countr_zero(marks));
    std::uint64_t whole = 0;
    number.places = size - before - 1;
    if (!digits_before(end - size + before, before, whole) ||
        !digits_before(end, number.places, number.digits)) {
      return false;
    }
    number.digits += whole * powers[number.places];
    return whole < powers[most_digits - number.places];
  }
};

template <class T>
struct Exact {
  Marks marks;
  Type type;
  /// Whether more places than the type has are simply rounded, and raise no doubt about the mark.
  bool rounds;

  bool operator()(const char* text, std::uint32_t size, T& value) const {
    Fixed number{};
    if (!marks.read(text, size, number)) return false;
    if (number.places > type.scale) [[unlikely]] {
      if (!rounds) return false;
      std::uint64_t unit = powers[number.places - type.scale];
      number.digits = (number.digits + unit / 2) / unit;
      number.places = type.scale;
    }
    std::uint32_t missing = type.scale - number.places;
    if constexpr (sizeof(T) == 8) {
      if (number.digits >= powers[type.precision - missing]) return false;
      value = with_sign(static_cast<T>(number.digits * powers[missing]), number.minus);
    } else {
      if (number.digits >= decimal::powers_of_ten[type.precision - missing]) return false;
      value = with_sign(number.digits * decimal::powers_of_ten[missing], number.minus);
    }
    return true;
  }
};

struct Float {
  Marks marks;

  bool operator()(const char* text, std::uint32_t size, double& value) const {
    Fixed number{};
    if (!marks.read(text, size, number)) return false;
    if (size <= 16) {
      // With a mark there are at most 15 digits, so both numbers are exact and the division rounds once.
      value = static_cast<double>(static_cast<std::int64_t>(number.digits)) /
              static_cast<double>(static_cast<std::int64_t>(powers[number.places & 15]));
    } else if (!divide(number, value)) {
      return false;
    }
    value = std::bit_cast<double>(std::bit_cast<std::uint64_t>(value) | std::uint64_t{number.minus} << 63);
    return true;
  }

 private:
  __extension__ using Wide = unsigned __int128;

  /// Multiplies by a 64-bit reciprocal, and gives up in the rare case that its error could change the result.
  static bool divide(const Fixed& number, double& value) {
    struct Reciprocal {
      std::uint64_t bits;
      int shift;
    };
    static constexpr auto reciprocals = [] {
      std::array<Reciprocal, powers.size()> table{};
      for (std::size_t n = 1; n < table.size(); ++n) {
        int shift = 63 - std::countl_zero(powers[n]);
        table[n] = {static_cast<std::uint64_t>((Wide{1} << (64 + shift)) / powers[n]), shift};
      }
      return table;
    }();
    if (number.places == 0 || number.digits == 0) return false;
    const Reciprocal& reciprocal = reciprocals[number.places];
    int zeros = std::countl_zero(number.digits);
    auto least = static_cast<std::int64_t>(Wide{number.digits << zeros} * reciprocal.bits >> 65);
    auto exponent = static_cast<std::uint64_t>(1023 + 1 - zeros - reciprocal.shift);
    value = static_cast<double>(least) * std::bit_cast<double>(exponent << 52);
    return static_cast<double>(least) == static_cast<double>(least + 2);
  }
};

struct Bool {
  bool operator()(const char* text, std::uint32_t size, std::int64_t& value) const {
    auto letters = load<std::uint32_t>(text) | 0x20202020;
    value = ((size == 4) & (letters == load<std::uint32_t>("true"))) | ((size == 1) & (*text == '1'));
    bool is_false = (size == 5) & (letters == load<std::uint32_t>("fals")) & ((text[4] | 0x20) == 'e');
    return (value | is_false | ((size == 1) & (*text == '0')) | (size == 0)) != 0;
  }
};

struct Epoch {
  Marks marks{'.', '.'};
  int shift;

  bool operator()(const char* text, std::uint32_t size, Micros& value) const {
    Fixed number{};
    if (!marks.read(text, size, number) || number.minus != 0) return false;
    int places = shift - static_cast<int>(number.places);
    std::uint64_t micros = number.digits / 1000;
    if (places >= 0 ? __builtin_mul_overflow(number.digits, powers[places], &micros) : places != -3)
      return false;
    value = static_cast<Micros>(micros);
    return (value >= calendar::end_of_1970 && value <= calendar::latest) || size == 0;
  }
};

/// 2024-05-01T09:05:00, with a space or a T, any fraction, and Z, +08:00, +0800, +08 or no offset.
class IsoTime {
 public:
  explicit IsoTime(const Zone& zone) : zone_(zone) {}

  bool operator()(const char* text, std::uint32_t size, Micros& value) {
    value = 0;
    if (size < 19) return size == 0;
    if (((load<std::uint64_t>(text) ^ date_head_) | (load<std::uint32_t>(text + 7) ^ date_tail_)) != 0 &&
        !enter_date(text)) {
      return false;
    }
    std::uint64_t clock = 0;
    if (!match(text + 11, "00:00:00", "29:59:59", clock)) return false;
    clock = clock * 10 + (clock >> 8);
    if ((clock & 0xff) > 23) return false;
    auto seconds =
        static_cast<Micros>((clock & 0xff) * 3600 + (clock >> 24 & 0xff) * 60 + (clock >> 48 & 0xff));

    // The point and the digits after it: `length` is 0 without a point.
    Bytes16 fraction =
        load<Bytes16>(text + 19) ^ Bytes16 { '.', '0', '0', '0', '0', '0', '0', '0', '0', '0' };
    constexpr Bytes16 most{0, 9, 9, 9, 9, 9, 9, 9, 9, 9};
    std::uint32_t fits = bits_of(fraction <= most) & 0x3ff;
    std::uint32_t length = std::min(static_cast<std::uint32_t>(std::countr_one(fits)), size - 19);
    if (length == 1) return false;
    std::uint64_t six = std::bit_cast<std::array<std::uint64_t, 2>>(fraction & ~last_bytes(16 - length))[0]
                        << 8;
    six = (six * (10 << 8 | 1) >> 8) & 0x00ff00ff00ff00ff;
    six = (six * (100 << 16 | 1) >> 16) & 0x0000ffff0000ffff;
    value = midnight_ + seconds * second + static_cast<Micros>(six * (std::uint64_t{10'000} << 32 | 1) >> 32);

    std::uint32_t left = size - 19 - length;
    if (left != 0) return apply_offset(text + 19 + length, left, value);
    value = value >= steady_from_ && value < steady_until_ ? value - steady_offset_ : enter_span(value);
    return true;
  }

 private:
  /// Whether each of eight bytes lies between those of `least` and `most`; `digits` is the excess.
  static bool match(const char* text, const char* least, const char* most, std::uint64_t& digits) {
    constexpr std::uint64_t tops = 0x8080808080808080;
    digits = load<std::uint64_t>(text) ^ load<std::uint64_t>(least);
    std::uint64_t room = ~tops - (load<std::uint64_t>(most) - load<std::uint64_t>(least));
    return ((digits | (digits + room)) & tops) == 0;
  }

  bool enter_date(const char* text) {
    std::uint64_t head = 0;
    std::uint64_t tail = 0;
    if (!match(text, "0000-00-", "9999-19-", head) || !match(text + 2, "00-00-00", "99-19-39", tail))
      return false;
    head = head * 10 + (head >> 8);
    auto year = static_cast<unsigned>((head & 0xff) * 100 + (head >> 16 & 0xff));
    auto month = static_cast<unsigned>(head >> 40 & 0xff);
    auto day_of_month = static_cast<unsigned>((tail >> 48 & 0xff) * 10 + (tail >> 56));
    if (!calendar::is_date(year, month, day_of_month) || (text[10] != 'T' && text[10] != ' ')) return false;
    date_head_ = load<std::uint64_t>(text);
    date_tail_ = load<std::uint32_t>(text + 7);
    midnight_ = calendar::midnight(year, month, day_of_month);
    return true;
  }

  static bool apply_offset(const char* text, std::uint32_t size, Micros& value) {
    if (size == 1) return *text == 'Z';
    if (size != 3 && size != 5 && (size != 6 || text[3] != ':')) return false;
    auto two_digits = [](const char* at) {
      return is_digit(at[0]) & is_digit(at[1]) ? (at[0] - '0') * 10 + (at[1] - '0') : 99;
    };
    int hours = two_digits(text + 1);
    int minutes = size == 3 ? 0 : two_digits(text + size - 2);
    // The comma lies between plus and minus in ASCII.
    int sign = ',' - *text;
    value -= sign * (hours * 60 + minutes) * minute;
    return (sign * sign == 1) & (hours < 24) & (minutes < 60);
  }

  Micros enter_span(Micros local) {
    Micros instant = zone_.to_instant(local);
    const Zone::Span& span = zone_.span_at(instant);
    // Local times of a span's first days may also belong to the span before.
    steady_from_ = std::max(span.from, calendar::earliest - 4 * day) + span.offset + 2 * day;
    steady_until_ = std::min(span.until, calendar::latest) + span.offset;
    steady_offset_ = span.offset;
    return instant;
  }

  Zone zone_;
  /// The last date with the character after it, as bytes 0 to 7 and 7 to 10.
  std::uint64_t date_head_ = load<std::uint64_t>("1970-01-");
  std::uint32_t date_tail_ = load<std::uint32_t>("-01T");
  Micros midnight_ = 0;
  /// Local times that all have one offset.
  Micros steady_from_ = 0;
  Micros steady_until_ = 0;
  Micros steady_offset_ = 0;
};

}  // namespace weir::quick
