#include "runtime/formats/layout.hpp"

#include "dsl/limits.hpp"
#include "runtime/state/codec.hpp"

namespace weir {
namespace {

// Saved as: a byte each of version, form, line end, separator and `spaced`; the width as a uint32; a uint64
// count of header names; and each name as text.
constexpr std::uint8_t version = 1;

}  // namespace

std::string Layout::save() const {
  Writer out;
  out.put(version);
  out.put(form);
  out.put(line_end);
  out.put(separator);
  out.put<std::uint8_t>(spaced);
  out.put(width);
  out.put<std::uint64_t>(header.size());
  for (const std::string& name : header) out.put_text(name);
  return out.take();
}

LayoutPtr Layout::restore(std::string_view saved) {
  Reader in(saved);
  Reader::require(in.get<std::uint8_t>() == version);
  Layout layout{in.get<Form>(), in.get<char>(), in.get<char>(), in.get_flag(), in.get<std::uint32_t>()};
  for (std::size_t left = in.get_count(); left > 0; --left) layout.header.emplace_back(in.get_text());
  Reader::require(in.at_end() && layout.form <= Form::json_array && layout.width <= limits::input_fields);
  Reader::require(layout.header.empty() || layout.header.size() == layout.width);
  Reader::require((layout.line_end == '\n' || layout.line_end == '\r') && layout.separator != '"');
  return std::make_shared<const Layout>(std::move(layout));
}

}  // namespace weir
