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
  char separator = ',';
  /// CSV field names without the spaces around them. Empty without a header: fields then go by position.
  std::vector<std::string> header;

  std::string save() const;
  /// Throws Failure if `saved` is damaged.
  static std::shared_ptr<const Layout> restore(std::string_view saved);
};

using LayoutPtr = std::shared_ptr<const Layout>;

}  // namespace weir
