// A TOML document as a plain tree in file order, in which every key and value knows its place.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "dsl/diagnostics.hpp"

namespace weir {

struct Node {
  /// `time` is any of TOML's dates and times.
  enum class Kind : std::uint8_t { table, array, string, integer, floating, boolean, time };
  Kind kind = Kind::table;
  /// Of a table's member.
  Text key;
  /// Quotes and brackets included.
  Place place;
  /// Any scalar as text. An integer is in decimal, and a float has the digits that were written.
  Text text;
  std::vector<Node> children;

  bool scalar() const { return kind != Kind::table && kind != Kind::array; }
  const Node* find(std::string_view member) const;
  /// For messages: "a string", "a list".
  std::string_view description() const;
};

/// Reads at most one byte more than the limit on job files. Throws Failure.
std::string read_job_file(const std::filesystem::path& path);

std::string_view without_byte_order_mark(std::string_view text);

/// Parses `diagnostics.source()`. Reports why, if it is not TOML or is past a limit.
std::optional<Node> parse_toml(Diagnostics& diagnostics);

}  // namespace weir
