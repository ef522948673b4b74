// Where a column's values lie in the text being decoded: what CSV and JSON both come down to.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace weir {

struct Cell {
  enum Kind : std::uint32_t { bare, quoted, escaped };
  /// The offsets of the bytes on either side of the value; `before` wraps around at the start of the text.
  /// The default is NULL, placed where the quick readers may look around it.
  std::uint32_t before = 31;
  std::uint32_t after = 32;
  /// `escaped` is quoted, with escapes inside. Empty and bare is NULL.
  Kind kind = bare;

  std::uint32_t begin() const { return before + 1; }
  std::uint32_t size() const { return after - before - 1; }
  std::string_view in(const char* text) const { return {text + begin(), size()}; }
};

/// One cell for each row of a block, at even distances in a table.
class Cells {
 public:
  /// Every `stride`th cell from `first`.
  Cells(const Cell* first, std::size_t stride)
      : words_(&first->before), stride_(stride * sizeof(Cell) / sizeof(std::uint32_t)), has_kinds_(true) {}
  /// Bare cells, each between an offset in a list and the next one.
  Cells(const std::uint32_t* first, std::size_t stride) : words_(first), stride_(stride), has_kinds_(false) {}

  Cells from(std::size_t row) const {
    Cells later = *this;
    later.words_ += row * stride_;
    return later;
  }

  /// As if it were bare.
  Cell bounds(std::size_t row) const { return {words_[row * stride_], words_[row * stride_ + 1]}; }
  Cell operator[](std::size_t row) const {
    Cell cell = bounds(row);
    if (has_kinds_) cell.kind = static_cast<Cell::Kind>(words_[row * stride_ + 2]);
    return cell;
  }

 private:
  const std::uint32_t* words_;
  std::size_t stride_;
  bool has_kinds_;
};

}  // namespace weir
