// Evaluates one checked expression over whole batches. Not thread-safe: each actor makes its own.
#pragma once

#include <memory>

#include "dsl/expr/expr.hpp"
#include "runtime/data/batch.hpp"
#include "runtime/data/zone.hpp"

namespace weir {

/// Only selected rows are evaluated, so a row that was filtered out can't overflow. Throws Failure,
/// naming the expression. `now` is what now() gives.
class Evaluator {
 public:
  Evaluator(ExprPtr expr, const Zone& zone);
  Evaluator(Evaluator&&) noexcept;
  Evaluator& operator=(Evaluator&&) noexcept;
  ~Evaluator();

  /// One value for each row of `batch` (not for each slot). A bare column of a batch without a selection
  /// is returned as it is.
  ColumnPtr evaluate(const Batch& batch, Micros now);

  /// The slots of the rows for which a boolean expression is true.
  Selection filter(const Batch& batch, Micros now);

 private:
  struct Program;
  std::unique_ptr<Program> program_;
};

}  // namespace weir
