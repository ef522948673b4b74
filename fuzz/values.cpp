// Timestamps and numbers: a column's quick readers must agree with parse_value.
#include "fuzz/fuzz.hpp"
#include "fuzz/reading.hpp"
#include "runtime/formats/parse_value.hpp"
#include "runtime/formats/print_value.hpp"
#include "runtime/formats/text.hpp"
#include "runtime/formats/vector_width.hpp"

void weir::fuzz(std::string_view input) {
  using Form = SourceColumn::TimeForm;
  static const std::vector<FuzzedColumn> columns{
      {Type::boolean(), {"v"}},
      {Type::integer(), {"v"}},
      {Type::floating(), {"v"}},
      {Type::decimal(10, 2), {"v"}},
      {Type::decimal(38, 20), {"v"}},
      {Type::timestamp(), {"v"}},
      {Type::timestamp(), {"v", Form::epoch_s}},
      {Type::timestamp(), {"v", Form::epoch_ns}},
      {Type::timestamp(), {"v", Form::layout, "%d/%m/%Y %T"}},
      {Type::timestamp(), {"v", Form::layout, "%Y%m%d%H%M %z"}},
      {Type::timestamp(), {"v", Form::layout, "%d/%b/%Y:%T %z"}},
      {Type::timestamp(), {"v", Form::layout, "%a %b %e %y %I:%M:%S.%f %p %j"}},
  };
  const FuzzedColumn& column = columns[choose(input, columns.size())];
  limit_vector_width(static_cast<VectorWidth>(choose(input, 3)));
  static const Zone utc;
  std::string expected;
  try {
    TimeParser times(Zone(fuzzed_zone), column.source.time_form, column.source.time_layout);
    expected = to_json(parse_value(input, column.type, times), utc) + ",";
  } catch (const Failure&) {
    expected = "0";  // A bad row in line 0.
  }

  // A file gives commas a meaning, and quotes and line ends would end the field.
  if (trimmed(input).empty() || input.find_first_of(",\"\r\n") != std::string_view::npos) return;
  SourceStep spec{.format = Format::csv};
  spec.settings.set("header", false);
  spec.settings.set("delimiter", std::string(","));
  // The field before keeps the value clear of the start of the text, where the quick readers don't go.
  DecoderPtr decoder = fuzzed_decoder(spec, {{Type::string(), {"before"}}, column});
  std::string before = '"' + std::string(32, '1') + "\",";
  std::string read = read_in_steps(decoder, before + std::string(input), before.size() + input.size());
  require(expected == "0" ? read.starts_with(expected) : read == before + expected);
}
