#include "runtime/formats/json_text.hpp"

#include <utf8proc.h>

#include <charconv>

#include "runtime/formats/scan.hpp"
#include "runtime/formats/text.hpp"

namespace weir::json {
namespace {

constexpr std::string_view escape_letters = "\"\\/bfnrt";
constexpr std::string_view escape_meanings = "\"\\/\b\f\n\r\t";

/// The code unit of \uXXXX at the front of `text`, or -1.
std::int32_t code_unit(std::string_view text) {
  std::uint16_t unit = 0;
  if (text.size() < 6 || !text.starts_with("\\u")) return -1;
  return std::from_chars(text.data() + 2, text.data() + 6, unit, 16).ptr == text.data() + 6 ? unit : -1;
}

}  // namespace

const char* skip_escape(const char* at, const char* end) {
  if (end - at < 2) return nullptr;
  if (at[1] == 'u') return code_unit({at, end}) < 0 ? nullptr : at + 6;
  return escape_letters.find(at[1]) == std::string_view::npos ? nullptr : at + 2;
}

char* unescape(std::string_view text, char* out) {
  while (!text.empty()) {
    if (text[0] != '\\') {
      *out++ = text[0];
      text.remove_prefix(1);
    } else if (text[1] != 'u') {
      *out++ = escape_meanings[escape_letters.find(text[1])];
      text.remove_prefix(2);
    } else {
      std::int32_t code = code_unit(text);
      text.remove_prefix(6);
      if (code >> 10 == 0xd800 >> 10 && code_unit(text) >> 10 == 0xdc00 >> 10) {
        code = 0x10000 + ((code & 0x3ff) << 10 | (code_unit(text) & 0x3ff));
        text.remove_prefix(6);
      }
      out += utf8proc_encode_char(code >> 11 == 0xd800 >> 11 ? 0xfffd : code,
                                  reinterpret_cast<utf8proc_uint8_t*>(out));
    }
  }
  return out;
}

char* minify(std::string_view text, char* out) {
  BraceScan scan;
  for (char c : text) {
    scan.closes(c);
    if (scan.in_string() || !is_space(c)) *out++ = c;
  }
  return out;
}

}  // namespace weir::json
