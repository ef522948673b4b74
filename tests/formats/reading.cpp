#include "tests/formats/reading.hpp"

#include <algorithm>

#include "dsl/compile.hpp"
#include "runtime/formats/print_value.hpp"

namespace weir::test {
namespace {

/// The padding holds bytes that would matter if they were taken for input.
BufferPtr buffer_of(std::string_view text) {
  auto buffer = std::make_shared<Buffer>();
  buffer->append(text);
  constexpr std::string_view lures = "\"1,}\n-.e\\";
  std::fill_n(buffer->data() + text.size(), Buffer::padding, lures[text.size() % lures.size()]);
  return buffer;
}

void record(const Decoded& decoded, std::size_t first_line, Reading& reading) {
  static const Zone utc;
  for (std::size_t row = 0; row < decoded.rows.slots; ++row) {
    std::string line;
    for (const ColumnPtr& column : decoded.rows.columns) {
      line += !column ? "-" : column->is_null(row) ? "~" : to_text(column->get(row), utc);
      line += '|';
    }
    reading.rows.push_back(line.substr(0, line.size() - 1));
  }
  for (const BadRow& bad : decoded.bad) {
    reading.bad.push_back(std::to_string(first_line + bad.line) + ": " + bad.record);
    reading.reasons.push_back(bad.reason);
  }
}

}  // namespace

Source::Source(std::string_view format, std::string_view keys, std::string zone_name)
    : zone(std::move(zone_name)) {
  std::string job = "[sink.out]\ninput = 'in'\ntype = 'stdout'\n[source.in]\ntype = 'file'\npath = 'in." +
                    std::string(format) + "'\n" + std::string(keys);
  Compiled compiled = compile({.toml = job, .path = "/job.toml"});
  if (!compiled.plan) throw Failure(compiled.report);
  step = compiled.plan->steps[0];
}

Reading Source::read(std::string_view text, std::size_t bytes_at_a_time) const {
  auto decoder = std::make_shared<Decoder>(step, zone);
  Framer framer(decoder);
  FieldCensus census(decoder);
  Reading reading;
  try {
    std::size_t line = 1;
    std::string waiting;
    for (Input input = Input::open; input == Input::open;) {
      if (text.empty()) input = Input::ended;
      waiting += text.substr(0, bytes_at_a_time);
      text.remove_prefix(std::min(bytes_at_a_time, text.size()));
      Frame frame = framer.next(waiting, input);
      line += frame.skipped_lines;
      if (frame.size > 0) {
        BufferPtr buffer = buffer_of(std::string_view(waiting).substr(frame.skip, frame.size));
        Decoded decoded = decoder->decode(buffer, buffer->view(), *Layout::restore(framer.layout()->save()));
        record(decoded, line, reading);
        census.add(decoded);
        line += decoded.lines;
      }
      waiting.erase(0, frame.skip + frame.size);
    }
  } catch (const Failure& failure) {
    return {.failure = failure.what()};
  }
  reading.left_out = census.left_out();
  reading.absent_column = census.absent_column().value_or("");
  return reading;
}

Reading Source::read_messages(const Lines& messages, std::vector<std::size_t> supplied) const {
  std::string all;
  for (const std::string& message : messages) all += message;
  BufferPtr buffer = buffer_of(all);
  std::vector<std::string_view> views;
  for (const std::string& message : messages) {
    views.emplace_back(views.empty() ? buffer->data() : views.back().data() + views.back().size(),
                       message.size());
  }
  Reading reading;
  record(Decoder(step, zone, supplied).decode_messages(buffer, views), 1, reading);
  return reading;
}

std::string joined(const Lines& lines) {
  std::string text;
  for (const std::string& line : lines) text += line + "\n";
  return text;
}

}  // namespace weir::test
