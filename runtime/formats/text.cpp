#include "runtime/formats/text.hpp"

#include <fmt/core.h>
#include <utf8proc.h>

#include <array>

namespace weir {
namespace {

constexpr utf8proc_int32_t replacement_character = 0xfffd;

/// Calls `write(code_point, out)` for each character; where that returns false, the character is copied.
template <class Write>
std::string rewrite(std::string_view text, Write write) {
  std::string out;
  while (!text.empty()) {
    utf8proc_int32_t code = 0;
    auto size = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                 static_cast<utf8proc_ssize_t>(text.size()), &code);
    if (size <= 0) code = replacement_character;
    text.remove_prefix(size <= 0 ? 1 : static_cast<std::size_t>(size));
    if (write(code, out)) continue;
    std::array<utf8proc_uint8_t, 4> bytes{};
    out.append(bytes.begin(), bytes.begin() + utf8proc_encode_char(code, bytes.data()));
  }
  return out;
}

}  // namespace

std::string as_utf8(std::string_view text) {
  if (is_utf8(text)) return std::string(text);
  return rewrite(text, [](utf8proc_int32_t&, std::string&) { return false; });
}

std::string shown(std::string_view text) {
  constexpr std::size_t most_bytes = 80;
  std::size_t size = std::min(text.size(), most_bytes);
  while (size < text.size() && size > most_bytes - 3 && (text[size] & 0xc0) == 0x80) --size;
  std::string safe = rewrite(text.substr(0, size), [](utf8proc_int32_t& code, std::string& out) {
    if (utf8proc_category(code) != UTF8PROC_CATEGORY_CC) return false;
    out += code == '\n' ? "\\n" : code == '\t' ? "\\t" : fmt::format("\\x{:02x}", code);
    return true;
  });
  return fmt::format("'{}{}'", safe, size < text.size() ? "..." : "");
}

std::string folded_name(std::string_view name) {
  return rewrite(trimmed(name), [](utf8proc_int32_t& code, std::string&) {
    code = code == ' ' ? '_' : utf8proc_tolower(code);
    return false;
  });
}

}  // namespace weir
