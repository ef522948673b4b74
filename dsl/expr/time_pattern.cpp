#include "dsl/expr/time_pattern.hpp"

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include "dsl/types.hpp"

namespace weir {

std::vector<PatternPart> parse_time_pattern(std::string_view pattern, std::string_view letters) {
  constexpr int widest = 9;
  std::vector<PatternPart> parts;
  bool quoted = false;
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    const char c = pattern[i];
    if (c == '\'' && !pattern.substr(i).starts_with("''")) {
      quoted = !quoted;
      continue;
    }
    if (c == '\'') ++i;
    const bool is_field = !quoted && absl::ascii_isalpha(static_cast<unsigned char>(c));
    if (is_field && i > 0 && pattern[i - 1] == '%')
      throw Failure("the pattern is in strftime's style, not Java's");
    if (is_field && letters.find(c) == std::string_view::npos) {
      throw Failure(fmt::format("the pattern letter '{}' is not one of {}", c, letters));
    }
    const char letter = is_field ? c : '\0';
    if (parts.empty() || parts.back().letter != letter) parts.push_back({letter});
    if (!is_field) {
      parts.back().text += c;
    } else if (++parts.back().width > widest) {
      throw Failure(fmt::format("the pattern letter '{}' is repeated too often", c));
    }
  }
  if (quoted) throw Failure("a quote in the pattern is never closed");
  return parts;
}

}  // namespace weir
