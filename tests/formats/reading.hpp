// Runs text through a framer and a decoder, as a source would, and spells the outcome for comparison.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/formats/framer.hpp"

namespace weir::test {

using Lines = std::vector<std::string>;

struct Reading {
  /// Values joined by '|', with NULL as "~" and timestamps in UTC.
  Lines rows;
  /// "line: record", with lines counted from 1.
  Lines bad;
  Lines reasons;
  Lines left_out;
  std::string absent_column;
  /// What was thrown.
  std::string failure;
  bool operator==(const Reading&) const = default;
};

/// A source step. `keys` is TOML, such as `columns = ["id int"]`.
struct Source {
  explicit Source(std::string_view format, std::string_view keys, std::string zone = "UTC");

  /// The text arrives `step` bytes at a time.
  Reading read(std::string_view text, std::size_t step = std::string_view::npos) const;
  Reading read_messages(const Lines& messages, std::vector<std::size_t> supplied = {}) const;

  Step step;
  std::string zone;
};

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

/// Shows the lines when a check fails.
std::string joined(const Lines& lines);

}  // namespace weir::test
