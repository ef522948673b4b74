// Finds where records and CSV fields end. The framer and the decoder both go by these rules, which is why
// they agree. Nothing here reads outside the text it is given.
//
// A CSV quote opens a quoted field only at the field's start; elsewhere it is an ordinary character. A quoted
// field that is never closed, or has text after its closing quote, is damaged, and its record ends at the
// first line end within it. So one bad quote costs one row.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/formats/framer.hpp"

namespace weir {

std::size_t count_bytes(std::string_view text, char c);

/// Looks for the end of one CSV record, and can go on when more text has come.
class CsvRecordScan {
 public:
  /// `text` starts with the record. Gives the offset of its line end, or the size of an ended text without
  /// one; nothing if that isn't known yet.
  std::optional<std::size_t> find_end(std::string_view text, const Layout& layout, Input input);

  bool in_quotes() const { return opened_.has_value(); }

 private:
  std::size_t at_ = 0;
  std::optional<std::size_t> opened_;
};

enum class CsvFault : std::uint8_t { none, unclosed_quote, text_after_quote, too_many_fields };

/// Appends `base` plus the offset at which each field of one record ends.
CsvFault split_csv_record(std::string_view record, const Layout& layout, std::uint32_t base,
                          std::vector<std::uint32_t>& ends);

/// The fields of one record without quotes or spaces around them; none if it is damaged.
std::vector<std::string> csv_fields(std::string_view record, const Layout& layout);

/// A run of whole records with nothing odd about their quotes.
struct CsvRun {
  /// Just past its last line end.
  std::size_t end = 0;
  std::size_t records = 0;
  std::size_t fields = 0;
  /// These may also be set by text just beyond the run.
  bool has_quotes = false;
  bool has_doubled_quotes = false;
  bool has_returns = false;
};

/// Goes at memory speed from the record at `from`, and may stop early: at an odd quote, and some bytes
/// before the end. Unless null, `ends` gets the offset at which each field ends; it needs room for an entry
/// for each byte.
CsvRun scan_csv_run(std::string_view text, std::size_t from, const Layout& layout, std::uint32_t* ends);

/// Lists the offsets of the commas and closing brackets from `from` on, in strings too, but not in the last
/// few bytes. `out` needs room for an entry for each byte. Returns the list's end.
std::uint32_t* list_json_stops(std::string_view text, std::size_t from, std::uint32_t* out);

/// Follows JSON's braces outside strings, checking nothing, and can go on when more text has come.
class BraceScan {
 public:
  /// Takes one byte, and says whether it closed an outermost object.
  bool closes(char c) {
    if (escaped_) {
      escaped_ = false;
    } else if (c == '"') {
      in_string_ = !in_string_;
    } else if (in_string_) {
      escaped_ = c == '\\';
    } else if (c == '{') {
      ++depth_;
    } else if (c == '}' && depth_ > 0) {
      return --depth_ == 0;
    }
    return false;
  }

  /// Takes all of `text`, and gives the offset just past the last outermost object that it closed, or 0.
  std::size_t last_close(std::string_view text);

  bool in_string() const { return in_string_; }
  bool in_object() const { return depth_ > 0; }

 private:
  std::size_t depth_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
};

}  // namespace weir
