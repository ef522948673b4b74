// Small operations on the text of fields, and on text for messages about them.
#pragma once

#include <string>
#include <string_view>

namespace weir {

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_space(char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; }

constexpr std::string_view trimmed(std::string_view text) {
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

bool is_utf8(std::string_view text);
/// With U+FFFD for each byte that is not UTF-8.
std::string as_utf8(std::string_view text);
/// In quotes, cut short, and with control characters spelt out, so that it is safe on a terminal.
std::string shown(std::string_view text);
/// Equal for header names that differ only in case, or in a space for an underscore.
std::string folded_name(std::string_view name);

inline constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";

inline constexpr std::string_view not_utf8_cause =
    "the text is not UTF-8; name its encoding in the source, such as encoding = \"GBK\" or \"WINDOWS-1252\"";

}  // namespace weir
