#include "runtime/formats/column_reader.hpp"

#include <fmt/core.h>

#include "runtime/formats/json_text.hpp"
#include "runtime/formats/quick_values.hpp"
#include "runtime/formats/scan.hpp"

namespace weir {

struct ColumnReader::Block {
  const Decoder::Shape::Wanted& wanted;
  Cells cells;
  std::size_t rows;
  Column* column;
  /// The block's first row in `column`.
  std::size_t first;
  std::vector<CellFault>& faults;

  void refuse(std::size_t row, const Decoder::Shape& shape, std::string_view cause) const {
    faults.push_back({row, fmt::format("column {}: {}", shown(shape.inputs[wanted.input]), cause)});
  }
};

namespace {

quick::Marks marks_for(Comma comma) {
  return quick::Marks(comma == Comma::decimal ? ',' : '.',
                      comma == Comma::decimal || comma == Comma::decimal_likely ? ',' : '.');
}

}  // namespace

void ColumnReader::read(const Decoder::Shape::Wanted& wanted, Cells cells, std::size_t rows, Column* column,
                        std::vector<CellFault>& faults) {
  Type type = wanted.type;
  if (type.kind == TypeKind::string && column == nullptr) return;
  if (!shape_.nulls.empty()) cells = without_null_spellings(cells, rows);
  Block block{wanted, cells, rows, column, column == nullptr ? 0 : column->size(), faults};
  if (column != nullptr) column->resize(block.first + rows);

  bool rounds = comma_ != Comma::decimal_likely;
  switch (type.kind) {
    case TypeKind::boolean: return read_values<std::int64_t>(block, quick::Bool{});
    case TypeKind::integer: return read_values<std::int64_t>(block, quick::Int{});
    case TypeKind::floating: return read_values<double>(block, quick::Float{marks_for(comma_)});
    case TypeKind::decimal:
      if (storage_of(type) == Storage::i128) {
        return read_values<Int128>(block, quick::Exact<Int128>{marks_for(comma_), type, rounds});
      }
      return read_values<std::int64_t>(block, quick::Exact<std::int64_t>{marks_for(comma_), type, rounds});
    case TypeKind::timestamp: return read_timestamps(block);
    case TypeKind::string:
    case TypeKind::rest: return read_strings(block);
  }
}

Cells ColumnReader::without_null_spellings(Cells cells, std::size_t rows) {
  respelt_.resize(rows);
  for (std::size_t row = 0; row < rows; ++row) respelt_[row] = cells[row];
  for (const std::string& spelling : shape_.nulls) {
    std::uint64_t head = 0;
    std::size_t head_size = spelling.copy(reinterpret_cast<char*>(&head), sizeof head);
    std::uint64_t mask = head_size == sizeof head ? ~0ULL : (1ULL << 8 * head_size) - 1;
    bool is_long = spelling.size() > sizeof head;
    for (Cell& cell : respelt_) {
      bool same =
          (cell.size() == spelling.size()) & ((load<std::uint64_t>(text_ + cell.begin()) & mask) == head);
      if ((is_long && same) || cell.kind == Cell::escaped) same = text_of(cell) == spelling;
      // No branch, since NULLs may fall at random.
      std::uint32_t keep = static_cast<std::uint32_t>(same) - 1;
      cell.after = cell.begin() + (cell.size() & keep);
      cell.kind = static_cast<Cell::Kind>(cell.kind & keep);
    }
  }
  return {respelt_.data(), 1};
}

void ColumnReader::read_strings(const Block& block) {
  std::string_view* out = block.column->data<std::string_view>() + block.first;
  const Cells cells = block.cells;
  const char* text = text_;
  bool any_empty = false;
  for (std::size_t row = 0, rows = block.rows; row < rows; ++row) {
    Cell cell = cells[row];
    out[row] = cell.in(text);
    any_empty |= cell.size() == 0;
    if (cell.kind == Cell::escaped) [[unlikely]] {
      char* copy = block.column->allocate_text(cell.size());
      out[row] = {copy, unescape(cell.in(text), copy)};
    }
  }
  if (any_empty) mark_nulls(block);
}

void ColumnReader::read_timestamps(const Block& block) {
  const TimeParser times = block.wanted.times;
  switch (times.form()) {
    case TimeParser::Form::iso: return read_values<Micros>(block, quick::IsoTime(times.zone()));
    case TimeParser::Form::layout:
      return read_values<Micros>(block, [&](const char* text, std::uint32_t size, Micros& value) {
        // A backslash may be a JSON escape, but then the layout has none in that place and can't match.
        return size == 0 || times.parse({text, size}, value) == Misread::none;
      });
    default: return read_values<Micros>(block, quick::Epoch{.shift = calendar::epoch_shift(times.form())});
  }
}

template <class T, class Quick>
void ColumnReader::read_values(const Block& block, Quick quick) {
  const Cells cells = block.cells;
  const char* text = text_;
  auto value_at = [&](std::size_t row, Cell cell) {
    T value{};
    if (cell.begin() >= quick::margin && quick(text + cell.begin(), cell.size(), value)) [[likely]]
      return value;
    return read_with_care<T>(block, row);
  };
  if (block.column == nullptr) {
    for (std::size_t row = 0, rows = block.rows; row < rows; ++row) value_at(row, cells.bounds(row));
    return;
  }
  T* out = block.column->data<T>() + block.first;
  bool any_empty = false;
  for (std::size_t row = 0, rows = block.rows; row < rows; ++row) {
    Cell cell = cells.bounds(row);
    out[row] = value_at(row, cell);
    any_empty |= cell.size() == 0;
  }
  if (any_empty) mark_nulls(block);
}

template <class T>
T ColumnReader::read_with_care(const Block& block, std::size_t row) {
  Cell cell = block.cells[row];
  if (cell.size() == 0) return 0;
  std::string_view text = text_of(cell);
  std::string_view word = trimmed(text);
  Type type = block.wanted.type;
  // JSON's own numbers have a point, whatever its strings have.
  Comma comma = shape_.format == Format::json && cell.kind == Cell::bare ? Comma::refused : comma_;
  bool is_null =
      word.empty() || std::find(shape_.nulls.begin(), shape_.nulls.end(), word) != shape_.nulls.end();
  T value = 0;
  if (!is_null) {
    Misread misread = Misread::none;
    if constexpr (std::is_same_v<T, double>) {
      misread = parse_float(word, value, comma);
    } else if (Int128 unscaled = 0; type.kind == TypeKind::decimal) {
      misread = parse_decimal(word, type, unscaled, comma);
      value = static_cast<T>(unscaled);
    } else if constexpr (std::is_same_v<T, std::int64_t>) {
      bool truth = false;
      misread = type.kind == TypeKind::integer   ? parse_int(word, value, comma)
                : type.kind == TypeKind::boolean ? parse_bool(word, truth)
                                                 : TimeParser(block.wanted.times).parse(word, value);
      if (truth) value = 1;
    }
    if (misread == Misread::none) return value;
    block.refuse(row, shape_, shown(text) + " " + explain(misread, word, type, block.wanted.times));
  }
  if (block.column != nullptr) block.column->mutable_validity()[block.first + row] = 0;
  return 0;
}

void ColumnReader::mark_nulls(const Block& block) {
  std::uint8_t* valid = block.column->mutable_validity() + block.first;
  const Cells cells = block.cells;
  bool keeps_empty = block.wanted.type.kind == TypeKind::string;
  for (std::size_t row = 0, rows = block.rows; row < rows; ++row) {
    Cell cell = cells[row];
    valid[row] &= static_cast<std::uint8_t>((cell.size() != 0) | (keeps_empty & (cell.kind != Cell::bare)));
  }
}

std::string_view ColumnReader::text_of(Cell cell) {
  if (cell.kind != Cell::escaped) return cell.in(text_);
  unescaped_.resize(cell.size());
  return {unescaped_.data(), unescape(cell.in(text_), unescaped_.data())};
}

char* ColumnReader::unescape(std::string_view text, char* out) const {
  return shape_.format == Format::json ? json::unescape(text, out) : undouble_quotes(text, out);
}

}  // namespace weir
