#include "runtime/formats/json_text.hpp"

#include <utf8proc.h>

#include "runtime/data/buffer.hpp"
#include "runtime/formats/scan.hpp"
#include "runtime/formats/text.hpp"

namespace weir::json {
namespace {

/// The code unit of \uXXXX at `at`, or -1.
std::int32_t code_unit(const char* at, const char* end) {
  if (end - at < 6 || *at != '\\' || escape_size(at) != 6) return -1;
  // A letter has bit 6, and is nine more than its low bits.
  auto digits = load<std::uint32_t>(at + 2);
  digits = (digits & 0x0f0f0f0f) + 9 * (digits >> 6 & 0x01010101);
  digits = digits << 4 | digits >> 8;
  return static_cast<std::int32_t>((digits & 0xff) << 8 | (digits >> 16 & 0xff));
}

/// `at` is a backslash. Moves both past the escape.
void resolve_escape(const char*& at, const char* end, char*& out) {
  if (char meaning = escape_meanings[static_cast<unsigned char>(at[1])]; meaning != 0 && at + 1 < end) {
    *out++ = meaning;
    at += 2;
    return;
  }
  std::int32_t code = code_unit(at, end);
  if (code < 0) {
    *out++ = *at++;
    return;
  }
  at += 6;
  if (code >> 10 == 0xd800 >> 10 && code_unit(at, end) >> 10 == 0xdc00 >> 10) {
    code = 0x10000 + ((code & 0x3ff) << 10 | (code_unit(at, end) & 0x3ff));
    at += 6;
  }
  out += utf8proc_encode_char(code >> 11 == 0xd800 >> 11 ? 0xfffd : code,
                              reinterpret_cast<utf8proc_uint8_t*>(out));
}

}  // namespace

[[gnu::flatten]] char* unescape(std::string_view text, char* out) {
  for (const char *at = text.data(), *end = at + text.size(); at < end;) {
    if (*at == '\\') {
      resolve_escape(at, end, out);
      continue;
    }
    const auto bytes = load<Chars16>(at);
    store16(out, bytes);
    const int plain =
        std::countr_zero(bits_of(bytes == '\\') | ~first_lanes(static_cast<std::size_t>(end - at)));
    at += plain;
    out += plain;
  }
  return out;
}

std::string unescaped(std::string_view text) {
  Buffer padded;
  padded.append(text);
  Buffer plain(text.size());
  return {plain.data(), unescape(padded.view(), plain.data())};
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
