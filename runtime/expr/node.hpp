// An expression made ready to run. A node sees only the rows whose result depends on it, and never none.
#pragma once

#include "runtime/data/batch.hpp"
#include "runtime/expr/kernel.hpp"

namespace weir::expr {

/// Some rows of a batch.
struct Frame {
  const Batch& batch;
  /// Null means every slot.
  const std::uint32_t* slots = nullptr;
  std::size_t rows = 0;
  Micros now = 0;

  std::uint32_t slot(std::size_t row) const {
    return slots != nullptr ? slots[row] : static_cast<std::uint32_t>(row);
  }
};

class Node {
 public:
  virtual ~Node() = default;
  virtual Vector evaluate(const Frame& frame) = 0;
  /// The slots of the rows for which a bool is true.
  virtual Selection filter(const Frame& frame);

  /// It can't fail and costs less than picking out rows, so it may as well see rows that don't need it.
  bool harmless = false;
};

using NodePtr = std::unique_ptr<Node>;

/// For "and", "or", "case" and "coalesce", which choose the rows that their operands see. Null for other
/// calls, and `operands` is then left as it was.
NodePtr make_conditional(const Expr& call, std::vector<NodePtr>& operands);

/// The same value in each of `rows`.
std::shared_ptr<Column> spread(const Vector& vector, std::size_t rows);

}  // namespace weir::expr
