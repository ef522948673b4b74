// String functions. Positions and lengths count characters, from 1, and odd arguments give what Flink gives.
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <bit>

#include "runtime/expr/kernel.hpp"

namespace weir::expr {
namespace {

using MaybeText = std::optional<Text>;

std::size_t at_least_zero(Int count) { return static_cast<std::size_t>(std::max<Int>(count, 0)); }
Int length_of(Text text) { return static_cast<Int>(count_characters(text)); }
Text first(Text text, Int count) { return {text.data(), bytes_of_characters(text, at_least_zero(count))}; }
Text after(Text text, Int count) {
  text.remove_prefix(bytes_of_characters(text, at_least_zero(count)));
  return text;
}

/// Negative for a byte that is not UTF-8.
utf8proc_int32_t code_point(Text character) {
  utf8proc_int32_t point = -1;
  const auto size = static_cast<utf8proc_ssize_t>(character.size());
  return utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(character.data()), size, &point) == size
             ? point
             : -1;
}

void append_code_point(TextWriter& out, utf8proc_int32_t point) {
  char* const at = out.room(4);
  out.advance_to(at + utf8proc_encode_char(point, reinterpret_cast<utf8proc_uint8_t*>(at)));
}

enum class Letters : char { upper = 'a', lower = 'A' };

constexpr utf8proc_int32_t sharp_s = 0xDF;

utf8proc_int32_t changed(utf8proc_int32_t point, Letters to) {
  return to == Letters::upper ? utf8proc_toupper(point) : utf8proc_tolower(point);
}

Text change_case_of_any(TextWriter& out, Text text, Letters to) {
  while (!text.empty()) {
    const Text character = first_character(text);
    text.remove_prefix(character.size());
    const utf8proc_int32_t point = code_point(character);
    if (point < 0) {
      out.append(character);
    } else if (point == sharp_s && to == Letters::upper) {
      out.append_unpadded("SS");
    } else {
      append_code_point(out, changed(point, to));
    }
  }
  return out.finish();
}

/// For each code point of two bytes, the two that it becomes; zeros if it becomes more or fewer.
using PairTable = std::array<std::array<char, 2>, 0x800>;

PairTable pair_table(Letters to) {
  PairTable table{};
  for (utf8proc_int32_t point = 0x80; point < 0x800; ++point) {
    std::array<utf8proc_uint8_t, 4> bytes{};
    if (utf8proc_encode_char(changed(point, to), bytes.data()) == 2)
      std::memcpy(table.at(point).data(), bytes.data(), 2);
  }
  if (to == Letters::upper) table[sharp_s] = {'S', 'S'};
  return table;
}

/// Changes the character that starts `text` where it has been copied to, unless that needs the general way.
bool change_in_place(char* copy, Text text, const PairTable& pairs) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead >= 0xE0) {
    // Indic, Thai, Chinese, Japanese and Korean scripts have no case, and nor have emoji.
    return lead == 0xE0 || (lead >= 0xE3 && lead <= 0xED && lead != 0xEA) || text.starts_with("\xF0\x9F");
  }
  if (text.size() < 2 || !continues_character(text[1])) return false;
  const auto pair = pairs[(lead & 0x1FU) << 6 | (text[1] & 0x3FU)];
  std::memcpy(copy, pair.data(), 2);
  return pair[0] != 0;
}

/// The value of `to` is the first of the ASCII letters that change.
template <Letters to>
Text change_case(TextWriter& out, Text text) {
  constexpr auto from = static_cast<signed char>(to);
  constexpr signed char until = from + 26;
  char* const start = out.room(text.size());
  unsigned beyond_ascii = 0;
  for (std::size_t at = 0; at < text.size(); at += sizeof(Chars16)) {
    const Chars16 bytes = load<Chars16>(text.data() + at);
    store16(start + at, bytes ^ ((bytes >= from) & (bytes < until) & 0x20));
    beyond_ascii |= bits_of(bytes) & first_lanes(text.size() - at);
  }
  for (std::size_t at = 0; beyond_ascii != 0 && at < text.size(); at += sizeof(Chars16)) {
    static const PairTable pairs = pair_table(to);
    const Chars16 bytes = load<Chars16>(text.data() + at);
    for (unsigned leads = bits_of(bytes & (bytes >= -0x40)) & first_lanes(text.size() - at); leads != 0;
         leads &= leads - 1) {
      const std::size_t lead = at + static_cast<std::size_t>(std::countr_zero(leads));
      if (!change_in_place(start + lead, text.substr(lead), pairs)) return change_case_of_any(out, text, to);
    }
  }
  return out.finish(start + text.size());
}

Text initcap(TextWriter& out, Text text) {
  char* at = out.room(text.size());
  bool in_word = false;
  for (const char c : text) {
    const bool letter = (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
    *at++ = letter ? static_cast<char>(in_word ? c | 0x20 : c & ~0x20) : c;
    in_word = letter || (c >= '0' && c <= '9');
  }
  return out.finish(at);
}

bool holds(Text set, Text character) {
  return set.size() == 1 ? character.size() == 1 && character[0] == set[0]
                         : find_text(set, character) != Text::npos;
}

Text trim_start(Text text, Text set) {
  while (!text.empty() && holds(set, first_character(text))) text.remove_prefix(first_character(text).size());
  return text;
}

Text trim_end(Text text, Text set) {
  while (!text.empty() && holds(set, last_character(text))) text.remove_suffix(last_character(text).size());
  return text;
}

MaybeText substring(Text text, Int start, Int count) {
  if (count < 0) return std::nullopt;
  const Int skipped = start < 0 ? length_of(text) + start : std::max<Int>(start - 1, 0);
  return skipped < 0 ? Text{} : first(after(text, skipped), count);
}

/// Makes room for `count` copies of `size` bytes, so that an absurd count fails before any is written.
void reserve(TextWriter& out, std::size_t size, std::size_t count) {
  std::size_t bytes = 0;
  out.room(__builtin_mul_overflow(size, count, &bytes) ? SIZE_MAX : bytes);
}

void append_copies(TextWriter& out, Text text, std::size_t count) {
  if (text.empty()) return;
  reserve(out, text.size(), count);
  for (std::size_t i = 0; i < count; ++i) out.append(text);
}

enum class Side : std::uint8_t { left, right };

MaybeText pad(TextWriter& out, Text text, Int length, Text padding, Side side) {
  if (length < 0 || length_of(padding) == 0) return std::nullopt;
  const Int missing = length - length_of(text);
  if (missing <= 0) return out.borrow(first(text, length));
  if (side == Side::right) out.append(text);
  append_copies(out, padding, at_least_zero(missing / length_of(padding)));
  out.append(first(padding, missing % length_of(padding)));
  if (side == Side::left) out.append(text);
  return out.finish();
}

Text reverse(TextWriter& out, Text text) {
  char* const start = out.room(text.size());
  if (count_characters(text) == text.size())
    return out.finish(std::reverse_copy(text.begin(), text.end(), start));
  for (; !text.empty(); text.remove_suffix(last_character(text).size())) out.append(last_character(text));
  return out.finish();
}

Text replace(TextWriter& out, Text text, Text old_part, Text new_part) {
  std::size_t found = find_text(text, old_part);
  if (found == Text::npos) return out.borrow(text);
  do {
    out.append({text.data(), found});
    out.append(new_part);
    text.remove_prefix(found + old_part.size());
    if (text.empty()) break;
    // The empty string is found after every character.
    found = old_part.empty() ? first_character(text).size() : find_text(text, old_part);
  } while (found != Text::npos);
  out.append(text);
  return out.finish();
}

Text overlay(TextWriter& out, Text text, Text part, Int start, Int count) {
  if (start < 1 || start > length_of(text)) return out.borrow(text);
  out.append(first(text, start - 1));
  out.append(part);
  if (count > 0) out.append(after(after(text, start - 1), count));
  return out.finish();
}

Int position(Text part, Text text, Int start) {
  if (part.empty()) return 1;
  const std::size_t found = find_text(text, part, start > 1 ? first(text, start - 1).size() : 0);
  return found == Text::npos ? 0 : length_of({text.data(), found}) + 1;
}

MaybeText split_index(Text text, Text separator, Int index) {
  if (text.empty() || index < 0) return std::nullopt;
  for (;; --index) {
    const std::size_t found =
        separator.empty() ? text.find_first_of(" \t\n\r\f\v") : find_text(text, separator);
    if (index == 0) return text.substr(0, found);
    if (found == Text::npos) return std::nullopt;
    text.remove_prefix(found + std::max<std::size_t>(separator.size(), 1));
  }
}

void concat(Arguments arguments, Column& out) {
  const std::vector<Values<Text>> parts(arguments.begin(), arguments.end());
  const std::uint8_t* const valid = inherit_nulls(arguments, out);
  TextWriter writer(out);
  for (std::size_t row = 0; row < out.size(); ++row) {
    if (valid == nullptr || valid[row] != 0) {
      for (const Values<Text>& part : parts) writer.append(part[row]);
    }
    out.data<Text>()[row] = writer.finish();
  }
}

/// NULL parts are left out.
void concat_ws(Arguments arguments, Column& out) {
  const std::vector<Values<Text>> parts(arguments.begin(), arguments.end());
  inherit_nulls(arguments.first(1), out);
  TextWriter writer(out);
  for (std::size_t row = 0; row < out.size(); ++row) {
    Text separator;
    for (std::size_t i = 1; i < parts.size() && !out.is_null(row); ++i) {
      if (arguments[i].is_null(row)) continue;
      writer.append(std::exchange(separator, parts[0][row]));
      writer.append(parts[i][row]);
    }
    out.data<Text>()[row] = writer.finish();
  }
}

}  // namespace

void add_string_kernels(KernelTable& table) {
  using Out = TextWriter&;
  table.insert({
      {"concat", [](const Site&) -> Kernel { return concat; }},
      {"concat_ws", [](const Site&) -> Kernel { return concat_ws; }},
      {"char_length", plain([](Text text) { return length_of(text); })},
      {"upper", plain([](Out out, Text text) { return change_case<Letters::upper>(out, text); })},
      {"lower", plain([](Out out, Text text) { return change_case<Letters::lower>(out, text); })},
      {"initcap", plain([](Out out, Text text) { return initcap(out, text); })},
      {"trim", plain([](Text text, Text set) { return trim_end(trim_start(text, set), set); })},
      {"ltrim", plain([](Text text, Text set) { return trim_start(text, set); })},
      {"rtrim", plain([](Text text, Text set) { return trim_end(text, set); })},
      {"substring", plain([](Text text, Int start, Int count) { return substring(text, start, count); })},
      {"left", plain([](Text text, Int count) { return first(text, count); })},
      {"right",
       plain([](Text text, Int count) { return after(text, length_of(text) - std::max<Int>(count, 0)); })},
      {"lpad", plain([](Out out, Text text, Int length, Text with) {
         return pad(out, text, length, with, Side::left);
       })},
      {"rpad", plain([](Out out, Text text, Int length, Text with) {
         return pad(out, text, length, with, Side::right);
       })},
      {"repeat", plain([](Out out, Text text, Int count) {
         append_copies(out, text, at_least_zero(count));
         return out.finish();
       })},
      {"reverse", plain([](Out out, Text text) { return reverse(out, text); })},
      {"replace", plain([](Out out, Text text, Text from, Text to) { return replace(out, text, from, to); })},
      {"overlay", plain([](Out out, Text text, Text part, Int start, Int count) {
         return overlay(out, text, part, start, count);
       })},
      {"position", plain([](Text part, Text text, Int start) { return position(part, text, start); })},
      {"instr", plain([](Text text, Text part) { return position(part, text, 1); })},
      {"startswith", plain([](Text text, Text part) { return starts_with_text(text, part); })},
      {"endswith", plain([](Text text, Text part) { return ends_with_text(text, part); })},
      {"split_index",
       plain([](Text text, Text separator, Int index) { return split_index(text, separator, index); })},
      {"ascii", plain([](Text text) -> Int {
         return text.empty() ? 0 : std::max(code_point(first_character(text)), 0);
       })},
      {"chr", plain([](Out out, Int number) {
         if (number >= 0) append_code_point(out, static_cast<utf8proc_int32_t>(number & 0xFF));
         return out.finish();
       })},
  });
}

}  // namespace weir::expr
