#include <algorithm>
#include <utility>

#include "dsl/suggest.hpp"
#include "runtime/formats/json_walker.hpp"
#include "runtime/formats/read_records.hpp"
#include "runtime/formats/scan.hpp"
#include "runtime/formats/text.hpp"

namespace weir {
namespace {

/// The end of a damaged record in a stream whose records may span lines. It is never beyond the point at
/// which the framer would cut.
const char* end_of_damaged(const char* at, const char* end) {
  BraceScan scan;
  for (const char* start = at; at != end; ++at) {
    bool outside = at != start && !scan.in_string() && !scan.in_object();
    if (outside && std::string_view("{,]\n").find(*at) != std::string_view::npos) break;
    if (scan.closes(*at)) return at + 1;
  }
  return at;
}

/// Fills a table of cells record by record, and has it read by columns whenever it is full.
class JsonReader {
 public:
  JsonReader(const Decoder::Shape& shape, const BufferPtr& buffer, std::string_view text, Messages messages,
             const Layout& layout)
      : shape_(shape),
        builder_(shape, buffer, text, messages, layout),
        walker_(shape, text,
                layout.form == Layout::Form::json_lines ? JsonWalker::Lines::one : JsonWalker::Lines::many),
        width_(shape.inputs.size()),
        block_rows_(std::min(std::clamp<std::size_t>(1536 / (width_ + 1), 32, 256), text.size() / 16 + 1)),
        cells_(block_rows_ * width_),
        places_(block_rows_) {}

  void read_lines(std::string_view text) {
    for (const char *line = text.data(), *end = line + text.size(); line < end;) {
      const char* at = skip_blanks(line, end);
      const char* after = at == end || *at == '\n' ? at : walk(at, end);
      const char* line_end = after == nullptr ? at : skip_blanks(after, end);
      bool whole = after != nullptr && (line_end == end || *line_end == '\n');
      if (!whole) {
        line_end = std::find(line_end, end, '\n');
        reject({{line, line_end}}, at, after);
      } else if (after != at) {
        accept({{line, line_end}});
      }
      line = line_end + 1;
    }
  }

  void read_objects(std::string_view text) {
    for (const char *at = text.data(), *end = at + text.size(); at < end;) {
      if (is_space(*at) || *at == ',' || *at == '[' || *at == ']') {
        ++at;
      } else if (const char* after = walk(at, end)) {
        accept({{std::exchange(at, after), after}});
      } else {
        const char* start = std::exchange(at, end_of_damaged(at, end));
        reject({trimmed({start, at})}, start, nullptr);
      }
    }
  }

  void read_messages(Messages messages) {
    for (std::size_t index = 0; index < messages.size(); ++index) {
      std::string_view record = trimmed(messages[index]);
      const char* end = record.data() + record.size();
      if (record.empty()) {
        builder_.reject({record, index}, "the record is empty");
      } else if (const char* after = walk(record.data(), end); after == end) {
        accept({record, index});
      } else {
        reject({record, index}, record.data(), after);
      }
    }
  }

  Decoded finish() && {
    flush();
    Decoded decoded = std::move(builder_).finish();
    decoded.seen.assign(shape_.column_count, false);
    for (const auto& wanted : shape_.columns) decoded.seen[wanted.index] = walker_.seen()[wanted.input];
    decoded.other_fields = std::move(walker_.other_fields());
    for (BadRow& bad : decoded.bad) {
      if (bad.reason.ends_with(no_event_time_cause)) bad.reason += advise_on_event_time(bad.record);
    }
    return decoded;
  }

 private:
  /// Looks at the one record alone, so that its reason doesn't depend on where the input was cut.
  std::string advise_on_event_time(std::string_view record) {
    Buffer text;
    text.append(trimmed(record));
    Buffer rest;
    JsonWalker walker(shape_, text.view(), JsonWalker::Lines::many);
    walker.walk(text.data(), text.data() + text.size(), cells_.data(), &rest);
    const std::vector<std::string>& others = walker.other_fields();
    if (others.empty() || walker.seen()[shape_.input_numbers.at(shape_.event_time_input)]) return {};
    auto near = nearest_name(shape_.event_time_input, others);
    return near ? "; did you mean " + shown(*near) + "?"
                : "; the record's other fields are " + list_names(others);
  }

  static const char* skip_blanks(const char* at, const char* end) {
    while (at != end && *at != '\n' && is_space(*at)) ++at;
    return at;
  }

  const char* walk(const char* at, const char* end) {
    rest_size_ = builder_.rest_text().size();
    if (*at != '{') return nullptr;
    return walker_.walk(at, end, cells_.data() + rows_ * width_,
                        shape_.rest ? &builder_.rest_text() : nullptr);
  }

  [[gnu::always_inline]] void accept(BatchBuilder::Place place) {
    places_[rows_] = place;
    if (shape_.rest) builder_.end_rest();
    if (++rows_ == block_rows_) flush();
  }

  /// `after` is what `walk` gave for the record at `start`.
  void reject(BatchBuilder::Place place, const char* start, const char* after) {
    builder_.reject(place, *start != '{' ? "the record is not a JSON object: " + shown(place.record)
                           : after == nullptr
                               ? walker_.describe_fault(place.record)
                               : "the record is not valid JSON: there is text after its object");
    std::fill_n(cells_.data() + rows_ * width_, width_, Cell{});
    if (shape_.rest) builder_.rest_text().resize(rest_size_);
  }

  void flush() {
    builder_.add(
        rows_, [this](std::size_t input) { return Cells(&cells_[input], width_); },
        [this](std::size_t row) { return places_[row]; });
    std::fill_n(cells_.data(), rows_ * width_, Cell{});
    rows_ = 0;
  }

  const Decoder::Shape& shape_;
  BatchBuilder builder_;
  JsonWalker walker_;
  std::size_t width_;
  std::size_t block_rows_;
  /// `width_` for each row. Those of rows to come are NULL.
  std::vector<Cell> cells_;
  std::vector<BatchBuilder::Place> places_;
  std::size_t rows_ = 0;
  /// Before the record being walked.
  std::size_t rest_size_ = 0;
};

}  // namespace

Decoded read_json(const Decoder::Shape& shape, const BufferPtr& buffer, std::string_view text,
                  Messages messages, const Layout& layout) {
  JsonReader reader(shape, buffer, text, messages, layout);
  if (!messages.empty())
    reader.read_messages(messages);
  else if (layout.form == Layout::Form::json_lines)
    reader.read_lines(text);
  else
    reader.read_objects(text);
  return std::move(reader).finish();
}

}  // namespace weir
