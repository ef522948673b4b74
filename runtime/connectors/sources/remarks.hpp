// What a source tells the user about its input. Each thing is said once, or a few times at most.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "runtime/connectors/sources/connector.hpp"
#include "runtime/connectors/watermarks.hpp"

namespace weir {

class Remarks {
 public:
  /// Whether this source sees its input from first row to last.
  enum class View : std::uint8_t { whole, part };

  Remarks(SetupPtr setup, View view);

  void note_fields(const Decoded& decoded);
  /// At the end of input. Throws Failure if a declared column is surely a mistake.
  void check_fields();
  /// `count` includes this row.
  void note_skipped(std::uint64_t count, const std::string& place, const std::string& reason) const;
  void note_ahead(const Watermarks& watermarks, const std::string& partition);

  /// When `note_silence` next has something to do.
  std::optional<Micros> next_timer(const Watermarks& watermarks) const;
  void note_silence(const Watermarks& watermarks, Micros now, const Watermarks::Busy& busy);

 private:
  void warn_of_column(const std::optional<std::string>& message);

  SetupPtr setup_;
  View view_;
  std::optional<FieldCensus> census_;
  std::uint64_t rows_ = 0;
  std::size_t fields_named_ = 0;
  bool column_named_ = false;
  bool ahead_named_ = false;
  bool watching_silence_ = false;
  /// Windows may be open even before this source has had a row.
  bool others_open_windows_ = false;
  Micros last_busy_ = start_of_time;
};

}  // namespace weir
