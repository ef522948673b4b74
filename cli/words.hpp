// Figures and times as people read them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "dsl/types.hpp"

namespace weir {

/// "1 row", "12 rows".
std::string counted(std::uint64_t count, std::string_view noun);
/// About three digits: "0.5", "950", "12.3k", "4.56M".
std::string rounded(double number);
/// "12.3 MiB".
std::string bytes_in_words(std::uint64_t bytes);
/// Rounded up to its two largest units, and valid in a job file: "250ms", "17s", "1h30m", "2d3h".
std::string duration_in_words(Micros duration);
/// RFC 3339 in a job's zone.
std::string time_in_words(Micros instant, const std::string& zone);
/// With control characters spelt out, so that text from the data can't drive a terminal. Lines stay lines.
std::string printable(std::string_view text);

inline double seconds_of(Micros duration) { return static_cast<double>(duration) / second; }

}  // namespace weir
