// Durations and sizes as people write them. The parsers throw BadValue.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

#include "dsl/types.hpp"

namespace weir {

/// A value that can't be read. `what()` is the message.
class BadValue : public std::runtime_error {
 public:
  explicit BadValue(const std::string& message, std::string likely_fix = {})
      : std::runtime_error(message), hint(std::move(likely_fix)) {}
  std::string hint;
};

/// "500ms", "1h30m", "1.5h", "5 minutes", "-8h". Whole days, weeks and months keep their unit.
Duration parse_duration(std::string_view text);

/// The shortest spelling that parse_duration reads back.
std::string to_string(Duration duration);
/// Elapsed time, with "d" for 24 hours.
std::string duration_text(Micros elapsed);

/// "4096", "64MB", "1.5 GiB".
std::int64_t parse_size(std::string_view text);

}  // namespace weir
