// The latest results of each window step, as lines to draw. Cost and memory are bounded whatever the job
// emits: an actor only queues its batch, the queue keeps the newest rows, and few keys are followed.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "cli/json.hpp"
#include "runtime/operators/operator.hpp"

namespace weir {

/// Thread-safe.
class ResultCharts {
 public:
  /// For each step. A day's totals by the minute fit in one line.
  static constexpr std::size_t rows_per_digest = 65'536;
  static constexpr std::size_t keys_followed = 32;
  static constexpr std::size_t keys_drawn = 6;
  static constexpr std::size_t points_per_key = 1440;
  static constexpr std::size_t most_columns = 16;

  ResultCharts();
  ~ResultCharts();

  /// Takes constant time.
  void add(const StepRef& step, const BatchPtr& results);
  /// Turns what is queued into points. Results without a time of their own are put at `now`.
  void digest(Micros now);

  /// The keys with the greatest latest values in the step's `column`th numeric column.
  Json json(const StepRef& step, std::size_t column) const;

 private:
  class Chart;
  struct Queue {
    StepRef step;
    std::deque<BatchPtr> batches;
    std::size_t rows = 0;
    bool overflowed = false;
  };

  std::mutex queues_mutex_;
  std::map<std::string, Queue> queues_;
  mutable std::mutex charts_mutex_;
  std::map<std::string, std::unique_ptr<Chart>> charts_;
  /// Every chart is of one of its steps.
  PlanPtr charted_plan_;
};

}  // namespace weir
