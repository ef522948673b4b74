#include <fmt/core.h>

#include <algorithm>

#include "dsl/limits.hpp"
#include "runtime/formats/json_text.hpp"
#include "runtime/formats/print_value.hpp"
#include "runtime/formats/read_records.hpp"
#include "runtime/formats/scan.hpp"
#include "runtime/formats/text.hpp"

namespace weir {
namespace {

/// Works through the text in blocks that stay in the first-level cache: first it lists where the fields end,
/// and then it reads one column after another.
class CsvReader {
 public:
  CsvReader(const Decoder::Shape& shape, const BufferPtr& buffer, std::string_view text, Messages messages,
            const Layout& layout)
      : shape_(shape), text_(text), layout_(layout), builder_(shape, buffer, text, messages, layout) {
    find_fields();
  }

  void read_text() {
    std::size_t block_bytes = std::clamp<std::size_t>(layout_.width * 512, 24 << 10, 256 << 10);
    Buffer list((std::min(block_bytes, text_.size()) + 1) * sizeof(std::uint32_t));
    auto* ends = list.as<std::uint32_t>();
    for (std::size_t at = 0; at < text_.size();) {
      std::size_t stop = std::min(at + block_bytes, text_.size());
      // Stops well before `stop`, or the last record of each block would have to be split byte by byte.
      for (std::size_t enough = at + (stop - at + 1) / 2; at < enough;) {
        ends[0] = static_cast<std::uint32_t>(at - 1);
        CsvRun run = scan_csv_run(text_.substr(0, stop), at, layout_, ends + 1);
        if (run.records != 0) {
          add_run(run, ends);
          at = run.end;
        } else {
          std::size_t size = *CsvRecordScan().find_end(text_.substr(at), layout_, Input::ended);
          add_record({text_.substr(at, size)});
          at += size + 1;
        }
      }
      flush();
    }
  }

  void read_messages(Messages messages) {
    constexpr std::size_t block_rows = 512;
    for (std::size_t index = 0; index < messages.size(); ++index) {
      std::string_view record = messages[index];
      if (record.ends_with('\n')) record.remove_suffix(1);
      if (is_blank(record)) {
        builder_.reject({record, index}, "the record is empty");
      } else if (CsvRecordScan().find_end(record, layout_, Input::ended) != record.size()) {
        builder_.reject({record, index}, "the message has more than one line of CSV");
      } else {
        add_record({record, index});
      }
      if (rows_.size() == block_rows) flush();
    }
    flush();
  }

  Decoded finish() && {
    Decoded decoded = std::move(builder_).finish();
    for (const OtherField& other : others_) {
      if (shape_.takes_all_fields || decoded.other_fields.size() == most_other_fields) break;
      decoded.other_fields.push_back(name_of(other.field));
    }
    return decoded;
  }

 private:
  struct OtherField {
    std::size_t field;
    /// Where `,"name":` is in `labels_`.
    std::size_t label;
    std::size_t label_size;
  };

  /// A row that waits in `ends_`, as the index of the offset before its first field.
  struct Row {
    std::size_t first;
    BatchBuilder::Place place;
  };

  /// What has to be stripped from the fields of a block.
  struct Wrapping {
    bool quotes = true;
    bool doubled_quotes = true;
    bool returns = true;
  };

  std::string name_of(std::size_t field) const {
    bool named = field < layout_.header.size() && !layout_.header[field].empty();
    return named ? layout_.header[field] : fmt::format("column_{}", field + 1);
  }

  void find_fields() {
    const auto& header = layout_.header;
    width_ = least_width_ = std::max<std::size_t>(layout_.width, header.empty() ? shape_.inputs.size() : 1);
    if (header.empty()) {
      for (std::size_t field = 0; field < shape_.inputs.size(); ++field) fields_.push_back(field);
    } else {
      for (std::optional<std::size_t> field : shape_.find_inputs(header)) {
        if (!field) throw Failure(shape_.describe_missing(header));
        fields_.push_back(*field);
      }
      while (least_width_ > 1 && header[least_width_ - 1].empty()) --least_width_;
    }
    std::vector<bool> wanted(width_);
    for (std::size_t field : fields_) wanted[field] = true;
    for (std::size_t field = 0; field < least_width_; ++field) {
      if (wanted[field]) continue;
      std::size_t label = labels_.size();
      if (shape_.rest) labels_.append((others_.empty() ? "" : ",") + json_string(name_of(field)) + ":");
      others_.push_back({field, label, labels_.size() - label});
    }
    // After a first record with more fields than columns, one with just the columns is as good.
    if (header.empty() && !shape_.takes_all_fields) least_width_ = std::max<std::size_t>(fields_.size(), 1);
  }

  bool is_blank(std::string_view record) const {
    return std::all_of(record.begin(), record.end(),
                       [&](char c) { return c == layout_.separator || is_space(c); });
  }

  std::string_view between(std::uint32_t before, std::uint32_t after) const {
    return Cell{before, after}.in(text_.data());
  }

  /// Whether every record has the full number of fields, and none is blank.
  bool is_regular(const CsvRun& run, const std::uint32_t* ends) const {
    if (run.fields != run.records * width_) return false;
    const char* text = text_.data();
    const char line_end = layout_.line_end;
    const char separator = layout_.separator;
    for (const std::uint32_t *row = ends, *last = ends + run.fields; row != last; row += width_) {
      char first = text[row[0] + 1];
      if (text[row[width_]] != line_end) return false;
      if ((first == separator || first <= ' ') && is_blank(between(row[0], row[width_]))) return false;
    }
    return true;
  }

  void add_run(const CsvRun& run, const std::uint32_t* ends) {
    constexpr std::size_t worth_a_block = 16;
    if ((run.records >= worth_a_block || rows_.empty()) && is_regular(run, ends)) {
      flush();
      Wrapping wrapping{run.has_quotes || layout_.spaced, run.has_doubled_quotes, run.has_returns};
      add_block(
          run.records, wrapping, [&](std::size_t row) { return ends + row * width_; },
          [&](std::size_t row) {
            return BatchBuilder::Place{between(ends[row * width_], ends[(row + 1) * width_])};
          },
          ends);
      return;
    }
    std::size_t base = ends_.size();
    ends_.insert(ends_.end(), ends, ends + run.fields + 1);
    for (std::size_t first = 0, last = 1; last <= run.fields; ++last) {
      if (text_[ends[last]] != layout_.line_end) continue;
      add_row({base + first, {between(ends[first], ends[last])}}, last - first);
      first = last;
    }
  }

  void add_record(BatchBuilder::Place place) {
    auto begin = static_cast<std::uint32_t>(place.record.data() - text_.data());
    std::size_t first = ends_.size();
    ends_.push_back(begin - 1);
    switch (split_csv_record(place.record, layout_, begin, ends_)) {
      case CsvFault::none: return add_row({first, place}, ends_.size() - first - 1);
      case CsvFault::unclosed_quote: return builder_.reject(place, "a quoted field is not closed");
      case CsvFault::text_after_quote:
        return builder_.reject(
            place, "a quoted field goes on after its closing quote; a quote inside one is written \"\"");
      case CsvFault::too_many_fields:
        return builder_.reject(
            place, fmt::format("the record has more fields than the limit of {}", limits::input_fields));
    }
  }

  void add_row(Row row, std::size_t fields) {
    if (is_blank(row.place.record)) return;
    bool fits = fields > width_ ? is_blank(between(ends_[row.first + width_], ends_[row.first + fields]))
                                : fields == width_ || fields == least_width_;
    if (fits) return rows_.push_back(row);
    std::string reason = fmt::format("the record has {} field{}, but {} {}", fields, fields == 1 ? "" : "s",
                                     layout_.header.empty() ? "should have" : "the header has", width_);
    if (fields > width_)
      reason += fmt::format("; a field that holds {} needs quotes", shown({&layout_.separator, 1}));
    builder_.reject(row.place, std::move(reason));
  }

  void flush() {
    add_block(
        rows_.size(), Wrapping{}, [&](std::size_t row) { return ends_.data() + rows_[row].first; },
        [&](std::size_t row) { return rows_[row].place; }, nullptr);
    rows_.clear();
    ends_.clear();
  }

  /// `table` is not null if the rows lie evenly in it, so that bare fields can be read where they are.
  template <class EndsOf>
  void add_block(std::size_t rows, Wrapping wrapping, EndsOf ends_of,
                 const std::function<BatchBuilder::Place(std::size_t)>& place_of,
                 const std::uint32_t* table) {
    for (std::size_t row = 0; row < rows && shape_.rest; ++row) write_rest(ends_of(row), wrapping);
    auto cells_of = [&](std::size_t input) {
      std::size_t field = fields_[input];
      Wrapping own = wrapping;
      own.returns &= table == nullptr || field + 1 == width_;
      if (table != nullptr && !own.quotes && !own.returns) return Cells(table + field, width_);
      cells_.resize(rows);
      if (table != nullptr && !layout_.spaced) return unwrap_evenly(Cells(table + field, width_), rows, own);
      for (std::size_t row = 0; row < rows; ++row) cells_[row] = unwrap(ends_of(row) + field, own);
      return Cells(cells_.data(), 1);
    };
    builder_.add(rows, std::ref(cells_of), place_of);
  }

  [[gnu::always_inline]] Cell unwrap(const std::uint32_t* bounds, Wrapping wrapping) const {
    const char* text = text_.data();
    Cell cell{bounds[0], bounds[1]};
    // Only a record's last field loses its carriage return, and only that one has no separator after it.
    if (wrapping.returns && (cell.after == text_.size() || text[cell.after] != layout_.separator)) {
      while (cell.size() != 0 && text[cell.after - 1] == '\r') --cell.after;
    }
    if (!wrapping.quotes) return cell;
    while (layout_.spaced && cell.size() != 0 && text[cell.begin()] == ' ') ++cell.before;
    if (text[cell.begin()] != '"' || cell.size() == 0) return cell;
    ++cell.before;
    while (text[--cell.after] != '"') {
    }
    cell.kind = wrapping.doubled_quotes && has_quote(cell) ? Cell::escaped : Cell::quoted;
    return cell;
  }

  /// As `unwrap`, for a run: there a field that starts with a quote also ends with one.
  Cells unwrap_evenly(Cells wrapped, std::size_t rows, Wrapping wrapping) {
    const char* text = text_.data();
    Cell* out = cells_.data();
    for (std::size_t row = 0; row < rows; ++row) {
      auto [before, after, kind] = wrapped.bounds(row);
      while (wrapping.returns && after != before + 1 && text[after - 1] == '\r') --after;
      std::uint32_t quoted = text[before + 1] == '"' ? 1 : 0;
      out[row].before = before + quoted;
      out[row].after = after - quoted;
      out[row].kind = static_cast<Cell::Kind>(quoted);
      if (wrapping.doubled_quotes && quoted != 0 && has_quote({before + 1, after - 1}))
        out[row].kind = Cell::escaped;
    }
    return {out, 1};
  }

  /// The search ends at the closing quote at the latest.
  bool has_quote(Cell cell) const {
    for (std::uint32_t at = cell.begin();; at += 16) {
      std::uint32_t quotes = bits_of(load<Bytes16>(text_.data() + at) == '"');
      if (quotes != 0) return at + static_cast<std::uint32_t>(std::countr_zero(quotes)) < cell.after;
    }
  }

  void write_rest(const std::uint32_t* ends, Wrapping wrapping) {
    Buffer& out = builder_.rest_text();
    std::size_t size = out.size();
    out.reserve(size + labels_.size() + sizeof "null" * others_.size() +
                6 * between(ends[0], ends[least_width_]).size());
    char* end = out.data() + size;
    for (const OtherField& other : others_) {
      Cell cell = unwrap(ends + other.field, wrapping);
      json::copy_plain({labels_.data() + other.label, other.label_size}, end);
      end += other.label_size;
      if (cell.size() == 0 && cell.kind == Cell::bare) {
        end = std::copy_n("null", 4, end);
      } else if (json::copy_plain(cell.in(text_.data()), end + 1)) {
        end[0] = end[cell.size() + 1] = '"';
        end += cell.size() + 2;
      } else {
        end = print_json_string(end, builder_.reader().text_of(cell));
      }
    }
    out.resize(static_cast<std::size_t>(end - out.data()));
    builder_.end_rest();
  }

  const Decoder::Shape& shape_;
  std::string_view text_;
  const Layout& layout_;
  BatchBuilder builder_;
  /// The field of each of Shape::inputs.
  std::vector<std::size_t> fields_;
  std::vector<OtherField> others_;
  Buffer labels_;
  /// The two numbers of fields that a record may have. The lesser leaves out fields that nothing reads.
  std::size_t width_ = 0;
  std::size_t least_width_ = 0;
  std::vector<std::uint32_t> ends_;
  std::vector<Row> rows_;
  std::vector<Cell> cells_;
};

}  // namespace

Decoded read_csv(const Decoder::Shape& shape, const BufferPtr& buffer, std::string_view text,
                 Messages messages, const Layout& layout) {
  CsvReader reader(shape, buffer, text, messages, layout);
  if (messages.empty())
    reader.read_text();
  else
    reader.read_messages(messages);
  return std::move(reader).finish();
}

}  // namespace weir
