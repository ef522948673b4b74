// What the start of one stream says about the rest of it. It does not depend on the job's columns, so it
// stays true across a reload.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace weir {

struct Layout {
  enum class Form : std::uint8_t {
    csv,
    json_lines,
    /// Objects that span lines, one after another.
    json_objects,
    json_array,
  };
  Form form = Form::csv;
  /// A carriage return only in old Mac files; elsewhere one before the line feed is dropped.
  char line_end = '\n';
  char separator = ',';
  /// A space follows each separator, and is no part of the field.
  bool spaced = false;
  /// Fields in the header, or else in the first record.
  std::uint32_t width = 0;
  /// CSV field names without the spaces around them. Empty without a header: fields then go by position.
  std::vector<std::string> header;

  std::string save() const;
  /// Throws Failure if `saved` is damaged.
  static std::shared_ptr<const Layout> restore(std::string_view saved);
};

using LayoutPtr = std::shared_ptr<const Layout>;

}  // namespace weir
