#include "runtime/operators/windows/results.hpp"

#include <algorithm>
#include <numeric>

namespace weir {

Batch result_rows(std::size_t rows, ColumnPtr starts, ColumnPtr ends, std::span<const ColumnPtr> keys,
                  std::span<const ColumnPtr> aggregates) {
  Batch results;
  results.slots = rows;
  auto times = make_column(Type::timestamp(), rows);
  if (ends) {
    std::transform(ends->data<Micros>(), ends->data<Micros>() + rows, times->data<Micros>(),
                   [](Micros end) { return end - 1; });
    results.times = times;
    results.columns = {std::move(starts), std::move(ends)};
  } else {
    std::fill_n(times->data<Micros>(), rows, 0);
    std::fill_n(times->mutable_validity(), rows, 0);
    results.columns = {times, times};
  }
  results.columns.insert(results.columns.end(), keys.begin(), keys.end());
  results.columns.insert(results.columns.end(), aggregates.begin(), aggregates.end());
  return results;
}

ResultBuilder::ResultBuilder(const StepRef& step) {
  const WindowStep& window = *step->as<WindowStep>();
  Zone zone(step.plan->time_zone);
  if (window.having) having_.emplace(window.having, zone);
  outputs_.reserve(window.outputs.size());
  for (const ExprPtr& output : window.outputs) outputs_.emplace_back(output, zone);
}

BatchPtr ResultBuilder::build(const Batch& results, Micros now) {
  if (results.rows() == 0) return nullptr;
  if (!having_) return share(project(results, now));
  BatchPtr kept = with_selection(results, passing(results, now));
  return kept ? share(project(*kept, now)) : nullptr;
}

Selection ResultBuilder::passing(const Batch& results, Micros now) {
  if (having_) return having_->filter(results, now);
  if (results.selection) return *results.selection;
  Selection all(results.slots);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

Batch ResultBuilder::project(const Batch& results, Micros now) {
  Batch output;
  output.slots = results.rows();
  for (Evaluator& evaluator : outputs_) output.columns.push_back(evaluator.evaluate(results, now));
  output.times = results.dense(results.times);
  output.watermarks = results.dense(results.watermarks);
  output.changes = results.dense(results.changes);
  output.positions = results.dense(results.positions);
  return output;
}

}  // namespace weir
