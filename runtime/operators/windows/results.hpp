// From a window step's result rows (bounds, keys, aggregates) to its output.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "runtime/expr/evaluator.hpp"
#include "runtime/operators/operator.hpp"

namespace weir {

/// A batch of result rows, each with the last instant of its window as its time. `starts` and `ends` are
/// timestamp columns. A global window passes null for both, and gets NULL bounds and no times.
Batch result_rows(std::size_t rows, ColumnPtr starts, ColumnPtr ends, std::span<const ColumnPtr> keys,
                  std::span<const ColumnPtr> aggregates);

class ResultBuilder {
 public:
  explicit ResultBuilder(const StepRef& step);

  /// Applies `having`, then `project`. Null if no row is left.
  BatchPtr build(const Batch& results, Micros now);

  /// The slots for which `having` holds.
  Selection passing(const Batch& results, Micros now);
  /// The output columns of the selected rows, with their times, changes and positions, and no selection.
  Batch project(const Batch& results, Micros now);

 private:
  std::optional<Evaluator> having_;
  std::vector<Evaluator> outputs_;
};

}  // namespace weir
