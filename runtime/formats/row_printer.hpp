// Batches as lines of text. A row's text depends on that row alone, so any core can print any batch.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "dsl/plan.hpp"
#include "runtime/data/batch.hpp"
#include "runtime/formats/print_value.hpp"

namespace weir {

/// Parts the cells of a Format::table row until a TableAligner pads them. No cell holds it.
inline constexpr char table_separator = '\t';

class RowPrinter {
 public:
  /// `format` is not `automatic`. A TypeKind::rest column is spliced into JSON; other formats expect it to
  /// have been expanded by RestColumns.
  RowPrinter(Format format, const Schema& schema, const Zone& zone);

  /// Appends the batch's rows, each with its newline.
  void print(const Batch& batch, Buffer& out);

 private:
  struct Cell {
    /// A separator and, in JSON, the name. A row drops its first separator.
    Buffer lead;
    Type type;
    TimestampPrinter times;
  };
  struct Tile;

  void lay_out(const Batch& batch, Tile& tile);
  void print_column(Cell& cell, const Column& column, Tile& tile) const;
  void print_strings(const Cell& cell, const Column& column, Tile& tile) const;
  void quote_blank_rows(Tile& tile) const;
  void join(const Tile& tile, Buffer& out) const;

  Format format_;
  bool updating_;
  /// `_op` first, if the stream has it.
  std::vector<Cell> cells_;
  /// The most that a row takes, its strings aside.
  std::size_t fixed_room_ = 0;
  Buffer scratch_;
};

/// The line of column names, with Excel's byte-order mark. Empty for JSON.
std::string header_line(Format format, const Schema& schema);

/// The size of the fewest whole rows at the start of `rows` that cover `bytes`, and at least one.
std::size_t size_of_rows_covering(std::string_view rows, std::size_t bytes, Format format);

}  // namespace weir
