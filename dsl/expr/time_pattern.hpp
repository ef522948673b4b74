// The Java date patterns of date_format and to_timestamp, such as "yyyy-MM-dd HH:mm:ss".
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace weir {

struct PatternPart {
  /// Zero for literal text.
  char letter = 0;
  /// How often the letter is repeated.
  int width = 0;
  std::string text;
};

inline constexpr std::string_view printed_pattern_letters = "yuYMdDHhkKmsSEawQXZ";
inline constexpr std::string_view parsed_pattern_letters = "yuMdHhmsSEaXZ";

/// Throws Failure for a letter that is not among `letters`, or an open quote.
std::vector<PatternPart> parse_time_pattern(std::string_view pattern, std::string_view letters);

}  // namespace weir
