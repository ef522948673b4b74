// Places in a job file, and the errors found at them. Checking goes on after an error, so that a user sees
// all of them at once; what an error spoils is skipped, so that none is the echo of another.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dsl/compile.hpp"

namespace weir {

/// Bytes of the file. The default is no place.
struct Place {
  std::size_t offset = std::string::npos;
  std::size_t length = 0;
  bool known() const { return offset != std::string::npos; }
};

/// A string value, with escapes and variables resolved, that can still say where each byte was written.
struct Text {
  std::string value;
  /// Without the quotes.
  Place place;
  /// The file offset of each byte of `value`, and of its end. Empty when `value` stands there as it is.
  std::vector<std::uint32_t> origins;

  Place place_of(std::size_t offset, std::size_t length) const;
};

class Diagnostics {
 public:
  /// `source` must outlive this.
  Diagnostics(const std::filesystem::path& file, std::string_view source);

  void error(Place place, std::string message, std::string hint = {});
  /// Counts repeats too, so that it tells whether a check added an error.
  std::size_t count() const { return count_; }

  /// No more errors will be shown, so none is worth the search for a suggestion.
  bool full() const;

  /// Counts from 1.
  int line_of(Place place) const;
  /// The offset of a line and a column in characters, both from 1.
  std::size_t offset_of(std::size_t line, std::size_t column) const;
  std::string_view source() const { return source_; }

  /// The errors in file order and their report, with `secrets` masked.
  Compiled finish(std::span<const std::string> secrets) const;

 private:
  struct Entry {
    Place place;
    std::string message;
    std::string hint;
  };
  std::string_view line_text(int line) const;

  std::string file_name_;
  std::string_view source_;
  std::vector<std::size_t> line_starts_;
  /// The offset of every character, kept only when some are longer than a byte.
  std::vector<std::uint32_t> character_starts_;
  std::vector<Entry> entries_;
  std::size_t count_ = 0;
};

/// `text` with each of `secrets` replaced by "***".
std::string mask(std::string text, std::span<const std::string> secrets);

}  // namespace weir
