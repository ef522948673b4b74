// Rows are printed a tile at a time. Each row of a tile gets room of its own in a scratch buffer, one loop
// for each column adds a cell to every row, and the rows are then joined. So the type is looked at once for
// each tile, and no cell has to wait for the length of the cell in the row before.
#include "runtime/formats/row_printer.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "runtime/formats/bytes16.hpp"
#include "runtime/formats/csv_quotes.hpp"
#include "runtime/formats/text.hpp"

namespace weir {
namespace {

constexpr std::size_t tile_rows = 64;
/// A tile of long rows ends early.
constexpr std::size_t tile_bytes = 1 << 20;
/// The most bytes that one byte of a string can become.
constexpr std::size_t worst_growth = 6;

/// Copies `text`, and tells whether `special` marks none of its bytes.
template <class Special>
[[gnu::always_inline]] inline bool copy_if_plain(char* out, std::string_view text, Special special) {
  if (!text.empty() && text.size() < sizeof(Chars16)) {
    Chars16 bytes = load<Chars16>(text.data());
    store16(out, bytes);
    return (bits_of(special(bytes)) & first_lanes(text.size())) == 0;
  }
  unsigned found = 0;
  for (std::size_t done = 0; done < text.size(); done += sizeof(Chars16)) {
    Chars16 bytes = load<Chars16>(text.data() + done);
    store16(out + done, bytes);
    found |= bits_of(special(bytes)) & first_lanes(text.size() - done);
  }
  return found == 0;
}

char* quote_csv(char* out, std::string_view prefix, std::string_view text) {
  *out++ = '"';
  out += prefix.copy(out, prefix.size());
  out = double_quotes(text, out);
  *out = '"';
  return out + 1;
}

[[gnu::always_inline]] inline bool copy_if_plain_csv(char* out, std::string_view text) {
  return copy_if_plain(out, text,
                       [](Chars16 b) { return (b == ',') | (b == '"') | (b == '\n') | (b == '\r'); });
}

[[gnu::always_inline]] inline char* print_csv_cell(char* out, std::string_view text) {
  return copy_if_plain_csv(out, text) && !text.empty() ? out + text.size() : quote_csv(out, {}, text);
}

bool starts_formula(std::string_view text) {
  std::size_t start = text.find_first_not_of(' ');
  if (start == std::string_view::npos) return false;
  text.remove_prefix(start);
  if (text.front() == '-') return text.find_first_not_of("0123456789.", 1) != std::string_view::npos;
  return std::string_view("=+@\t\r\n").find(text.front()) != std::string_view::npos;
}

char* print_excel_cell(char* out, std::string_view text) {
  // Where a spreadsheet splits at semicolons or tabs, a formula could otherwise start in mid-cell.
  bool plain = copy_if_plain(out, text, [](Chars16 b) { return (b == ';') | (b == '\t'); });
  if (!starts_formula(text)) return plain ? print_csv_cell(out, text) : quote_csv(out, {}, text);
  *out = '\'';
  return plain && copy_if_plain_csv(out + 1, text) ? out + 1 + text.size() : quote_csv(out, "'", text);
}

/// Whether JSON can hold the text as it is, though it is not all ASCII.
bool is_plain_utf8(char* out, std::string_view text) {
  return copy_if_plain(out, text, [](Chars16 b) { return ((b & ~0x1f) == 0) | (b == '"') | (b == '\\'); }) &&
         is_utf8(text);
}

[[gnu::always_inline]] inline char* print_json_cell(char* out, std::string_view text) {
  bool ascii = copy_if_plain(out + 1, text, [](Chars16 b) { return (b < ' ') | (b == '"') | (b == '\\'); });
  if (!ascii && !is_plain_utf8(out + 1, text)) return print_json_string(out, text);
  out[0] = out[text.size() + 1] = '"';
  return out + text.size() + 2;
}

/// Whether a terminal would act on the character, or reorder the line for it.
bool is_harmful(utf8proc_int32_t code) {
  return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069);
}

char* print_table_escape(char* out, unsigned code, char letter, int hex_digits) {
  *out++ = '\\';
  *out++ = letter;
  for (int digit = hex_digits - 1; digit >= 0; --digit) *out++ = "0123456789abcdef"[code >> 4 * digit & 15];
  return out;
}

char* print_table_cell(char* out, std::string_view text) {
  if (copy_if_plain(out, text, [](Chars16 b) { return (b < ' ') | (b == 0x7f); })) return out + text.size();
  while (!text.empty()) {
    const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
    utf8proc_int32_t code = -1;
    auto size = static_cast<std::size_t>(
        std::max<utf8proc_ssize_t>(1, utf8proc_iterate(bytes, std::ssize(text), &code)));
    if (!is_harmful(code)) {
      out += text.copy(out, size);
    } else if (code == '\n' || code == '\t' || code == '\r') {
      out = print_table_escape(out, 0, code == '\n' ? 'n' : code == '\t' ? 't' : 'r', 0);
    } else if (size == 1) {
      out = print_table_escape(out, *bytes, 'x', 2);
    } else {
      out = print_table_escape(out, static_cast<unsigned>(code), 'u', 4);
    }
    text.remove_prefix(size);
  }
  return out;
}

char* print_quoted(char* out, TimestampPrinter& times, Micros instant) {
  *out = '"';
  out = times.print(out + 1, instant);
  *out = '"';
  return out + 1;
}

Buffer buffer_of(std::string_view text) {
  Buffer buffer;
  buffer.append(text);
  return buffer;
}

}  // namespace

struct RowPrinter::Tile {
  std::size_t rows = 0;
  std::array<std::uint32_t, tile_rows> slots;
  std::array<char*, tile_rows> starts;
  std::array<char*, tile_rows> ends;
  /// The room that all rows have together.
  std::size_t room = 0;
  /// Four letters, or none.
  std::string_view null;

  /// Adds a cell to each row.
  template <class T, class Print>
  void add(const Buffer& lead, const Column& column, Print print) {
    const T* values = column.data<T>();
    const std::uint8_t* validity = column.validity();
    // Locals, since the compiler must assume that writing text changes anything else.
    const std::size_t count = rows;
    std::size_t lead_size = lead.size();
    if (lead_size > sizeof(Chars16)) {
      for (std::size_t row = 0; row < count; ++row)
        ends[row] = copy_in_steps(ends[row], lead.data(), lead_size);
      lead_size = 0;
    }
    const Chars16 short_lead = load<Chars16>(lead.data());
    const std::string_view null_text = null;
    for (std::size_t row = 0; row < count; ++row) {
      std::uint32_t slot = slots[row];
      char* out = ends[row];
      store16(out, short_lead);
      out += lead_size;
      if (validity == nullptr || validity[slot] != 0) {
        ends[row] = print(out, values[slot]);
      } else {
        std::memcpy(out, null_text.data(), 4);
        ends[row] = out + null_text.size();
      }
    }
  }

  /// Whether every row has the same value, as a window's bounds mostly do.
  bool is_constant(const Column& column) const {
    if (column.validity() != nullptr) return false;
    const auto* values = column.data<std::int64_t>();
    return std::all_of(slots.begin(), slots.begin() + rows,
                       [&](std::uint32_t slot) { return values[slot] == values[slots[0]]; });
  }
};

RowPrinter::RowPrinter(Format format, const Schema& schema, const Zone& zone)
    : format_(format), updating_(schema.updating) {
  auto add_cell = [&](const Field& field) {
    std::string lead(1, format == Format::table ? table_separator : ',');
    if (format == Format::json)
      lead = field.type.kind == TypeKind::rest ? "" : lead + json_string(field.name) + ':';
    fixed_room_ += lead.size() + (storage_of(field.type) == Storage::text ? 4 : 44);
    cells_.push_back({buffer_of(lead), field.type, TimestampPrinter(zone)});
  };
  if (updating_) add_cell({"_op", Type::integer()});
  for (const Field& field : schema.fields) add_cell(field);
  fixed_room_ += print_room;
}

void RowPrinter::lay_out(const Batch& batch, Tile& tile) {
  std::array<std::size_t, tile_rows> text_sizes{};
  for (const ColumnPtr& column : batch.columns) {
    if (column->storage() != Storage::text) continue;
    const auto* texts = column->data<std::string_view>();
    for (std::size_t row = 0; row < tile.rows; ++row) {
      __builtin_prefetch(texts[tile.slots[row]].data());
      text_sizes[row] += texts[tile.slots[row]].size();
    }
  }
  std::size_t rows = 0;
  for (tile.room = 0; rows < tile.rows && tile.room < tile_bytes; ++rows) {
    tile.room += fixed_room_ + worst_growth * text_sizes[rows];
  }
  tile.rows = rows;
  scratch_.reserve(tile.room);
  char* start = scratch_.data();
  for (std::size_t row = 0; row < rows; ++row) {
    tile.starts[row] = tile.ends[row] = start;
    start += fixed_room_ + worst_growth * text_sizes[row];
  }
}

void RowPrinter::print_strings(const Cell& cell, const Column& column, Tile& tile) const {
  auto add = [&](auto print) { tile.add<std::string_view>(cell.lead, column, print); };
  if (format_ == Format::json && cell.type.kind == TypeKind::rest) {
    for (std::size_t row = 0; row < tile.rows; ++row) {
      std::string_view members = column.data<std::string_view>()[tile.slots[row]];
      if (members.empty()) continue;
      *tile.ends[row] = ',';
      tile.ends[row] = copy_in_steps(tile.ends[row] + 1, members.data(), members.size());
    }
  } else if (format_ == Format::json) {
    add([](char* out, std::string_view text) { return print_json_cell(out, text); });
  } else if (format_ == Format::csv) {
    add([](char* out, std::string_view text) { return print_csv_cell(out, text); });
  } else {
    add(format_ == Format::excel ? print_excel_cell : print_table_cell);
  }
}

void RowPrinter::print_column(Cell& cell, const Column& column, Tile& tile) const {
  const bool json = format_ == Format::json;
  const int scale = cell.type.scale;
  auto add = [&](auto print) { tile.add<std::int64_t>(cell.lead, column, print); };
  switch (cell.type.kind) {
    case TypeKind::boolean:
      return add([](char* out, std::int64_t value) { return print_bool(out, value != 0); });
    case TypeKind::integer: return add([](char* out, std::int64_t value) { return print_int(out, value); });
    case TypeKind::floating:
      return tile.add<double>(cell.lead, column, json ? print_json_float : print_float);
    case TypeKind::decimal: {
      auto print = [scale](char* out, auto value) { return print_decimal(out, value, scale); };
      return column.storage() == Storage::i64 ? add(print) : tile.add<Int128>(cell.lead, column, print);
    }
    case TypeKind::timestamp: {
      auto print = [json, &cell](char* out, Micros instant) {
        return json ? print_quoted(out, cell.times, instant) : cell.times.print(out, instant);
      };
      if (!tile.is_constant(column)) return add(print);
      std::array<char, print_room> text{};
      std::ptrdiff_t size = print(text.data(), column.data<Micros>()[tile.slots[0]]) - text.data();
      return add([&text, size](char* out, Micros) {
        std::memcpy(out, text.data(), 3 * sizeof(Chars16));
        return out + size;
      });
    }
    case TypeKind::string:
    case TypeKind::rest: return print_strings(cell, column, tile);
  }
}

// A reader skips a line of only separators and spaces, so one of its cells gets quotes. That changes no value
// unless the cell is a NULL string, which has no other spelling.
void RowPrinter::quote_blank_rows(Tile& tile) const {
  for (std::size_t row = 0; row < tile.rows; ++row) {
    char*& end = tile.ends[row];
    if (!std::all_of(tile.starts[row], end, [](char c) { return c == ',' || is_space(c); })) continue;
    char* from = tile.starts[row] + 1;
    for (const Cell& cell : cells_) {
      char* until = std::find(from, end, ',');
      if (until != from || storage_of(cell.type) != Storage::text) {
        std::copy_backward(until, end, end + 2);
        std::copy_backward(from, until, until + 1);
        *from = until[1] = '"';
        end += 2;
        break;
      }
      from = until + 1;
    }
  }
}

void RowPrinter::join(const Tile& tile, Buffer& out) const {
  const std::size_t count = tile.rows;
  const std::size_t braces = format_ == Format::json ? 1 : 0;
  std::size_t total = 0;
  for (std::size_t row = 0; row < count; ++row)
    total += static_cast<std::size_t>(tile.ends[row] - tile.starts[row]) + 3;
  char* end = out.extend(total);
  for (std::size_t row = 0; row < count; ++row) {
    auto size = static_cast<std::size_t>(tile.ends[row] - tile.starts[row]);
    *end = '{';
    end = copy_in_steps<32>(end + braces, tile.starts[row] + 1, size - (size != 0 ? 1 : 0));
    *end = '}';
    end += braces;
    *end++ = '\n';
  }
  out.resize(static_cast<std::size_t>(end - out.data()));
}

void RowPrinter::print(const Batch& batch, Buffer& out) {
  Tile tile;  // NOLINT(*-member-init): the arrays are filled for each tile
  tile.null = format_ == Format::json ? "null" : std::string_view("NULL", format_ == Format::table ? 4 : 0);
  const std::size_t rows = batch.rows();
  const std::size_t size_before = out.size();
  const bool may_be_blank =
      (format_ == Format::csv || format_ == Format::excel) &&
      std::all_of(batch.columns.begin(), batch.columns.end(), [](const ColumnPtr& column) {
        return column->validity() != nullptr || column->storage() == Storage::text;
      });
  for (std::size_t first = 0; first < rows; first += tile.rows) {
    tile.rows = std::min(tile_rows, rows - first);
    for (std::size_t row = 0; row < tile.rows; ++row) tile.slots[row] = batch.slot(first + row);
    lay_out(batch, tile);
    auto cell = cells_.begin();
    if (updating_) {
      std::string_view quote = format_ == Format::json ? "\"" : "";
      for (std::size_t row = 0; row < tile.rows; ++row) {
        char*& end = tile.ends[row];
        for (std::string_view part :
             {cell->lead.view(), quote, name_of(batch.change(tile.slots[row])), quote}) {
          end = std::copy(part.begin(), part.end(), end);
        }
      }
      ++cell;
    }
    for (const ColumnPtr& column : batch.columns) print_column(*cell++, *column, tile);
    if (may_be_blank) quote_blank_rows(tile);
    join(tile, out);
    // The first tile predicts the rest, within reason, so that the text is rarely moved.
    if (first == 0) {
      std::size_t expected = (out.size() - size_before) / tile.rows + 2;
      out.reserve(size_before + std::min(expected + expected / 8, 4 * fixed_room_) * rows);
    }
  }
}

std::string header_line(Format format, const Schema& schema) {
  if (format == Format::json) return {};
  Row names;
  if (schema.updating) names.emplace_back("_op");
  for (const Field& field : schema.fields) names.emplace_back(field.name);
  Schema strings{std::vector<Field>(names.size(), {"", Type::string()})};
  Buffer line = buffer_of(format == Format::excel ? "\uFEFF" : "");
  RowPrinter(format, strings, Zone()).print(batch_of(strings.fields, {&names, 1}), line);
  return std::string(line.view());
}

std::size_t size_of_rows_covering(std::string_view rows, std::size_t bytes, Format format) {
  const bool has_quotes = format == Format::csv || format == Format::excel;
  std::size_t counted = 0;
  std::ptrdiff_t quotes = 0;
  for (std::size_t end = std::max<std::size_t>(bytes, 1) - 1; (end = rows.find('\n', end)) != rows.npos;
       ++end) {
    if (has_quotes) quotes += std::count(rows.data() + counted, rows.data() + end, '"');
    if (quotes % 2 == 0) return end + 1;
    counted = end;
  }
  return rows.size();
}

}  // namespace weir
