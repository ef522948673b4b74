// Gathers one decoded batch, a block of records at a time, and sets the bad ones aside.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "runtime/formats/column_reader.hpp"

namespace weir {

/// Records come either as a run of text or as messages, which lie anywhere in the text.
using Messages = std::span<const std::string_view>;

inline constexpr std::string_view no_event_time_cause =
    "the value is missing or NULL, but it is the row's event time";

class BatchBuilder {
 public:
  /// A record's text, and for a message its index.
  struct Place {
    std::string_view record;
    std::size_t message = 0;
  };

  /// `text` lies within `buffer`. With `messages`, which must not be empty, only they are read.
  BatchBuilder(const Decoder::Shape& shape, const BufferPtr& buffer, std::string_view text, Messages messages,
               const Layout& layout);

  /// Reads a block of rows. `cells_of` gives the cells of each of Shape::inputs, which last until it is
  /// called again. `place_of` is asked only about rows that are or may be bad.
  void add(std::size_t rows, const std::function<Cells(std::size_t input)>& cells_of,
           const std::function<Place(std::size_t row)>& place_of);

  /// A record that yields no row.
  void reject(Place place, std::string reason);

  /// If the shape has `rest`: write each row's other fields here and call `end_rest`, before `add`.
  Buffer& rest_text() { return rest_text_; }
  void end_rest() { rest_ends_.push_back(rest_text_.size()); }

  ColumnReader& reader() { return reader_; }

  Decoded finish() &&;

 private:
  struct Rejected {
    Place place;
    std::string reason;
  };

  void require_event_times(std::size_t rows);
  ColumnPtr finish_rest();
  std::vector<BadRow> finish_bad_rows();

  const Decoder::Shape& shape_;
  std::string_view text_;
  Messages messages_;
  char line_end_;
  std::size_t lines_;
  bool all_utf8_;
  ColumnReader reader_;
  std::vector<std::shared_ptr<Column>> columns_;
  std::size_t rows_ = 0;
  Buffer rest_text_;
  std::vector<std::size_t> rest_ends_;
  std::vector<CellFault> faults_;
  /// Rows of the columns that turned out bad, ascending.
  std::vector<std::uint32_t> dropped_;
  std::vector<Rejected> rejected_;
};

}  // namespace weir
