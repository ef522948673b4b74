#include "cli/admin/result_charts.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "runtime/data/decimal.hpp"
#include "runtime/data/keys.hpp"
#include "runtime/formats/print_value.hpp"

namespace weir {
namespace {

constexpr double no_value = std::numeric_limits<double>::quiet_NaN();
constexpr std::size_t label_bytes = 120;
/// A key that was in none of this many of the latest windows gives up its place first.
constexpr std::uint64_t stale_windows = 50;
/// Choosing a key to give up costs as much as many rows, and with sessions every row may ask for it.
constexpr int rankings_per_digest = 2048;

/// What the step's output columns are to a chart.
struct Roles {
  std::optional<std::size_t> end;
  std::vector<std::size_t> keys;
  std::vector<std::size_t> measures;
  std::vector<Field> fields;

  bool operator==(const Roles&) const = default;
};

Roles roles_of(const Step& step) {
  const auto& window = *step.as<WindowStep>();
  // The outputs read the result row: window_start, window_end, the keys, then the aggregates.
  constexpr std::size_t first_key = 2;
  Roles roles{.fields = step.output.fields};
  for (std::size_t index = 0; index < window.outputs.size(); ++index) {
    if (!step.output_used[index]) continue;
    const Expr& output = *window.outputs[index];
    TypeKind kind = output.type.kind;
    if (output.kind == Expr::Kind::column && output.column < first_key + window.keys.size()) {
      if (output.column >= first_key) roles.keys.push_back(index);
      if (output.column == 1) roles.end = index;
    } else if (kind == TypeKind::integer || kind == TypeKind::floating || kind == TypeKind::decimal) {
      if (roles.measures.size() < ResultCharts::most_columns) roles.measures.push_back(index);
    }
  }
  return roles;
}

double number_at(const Column& column, std::uint32_t slot) {
  if (column.is_null(slot)) return no_value;
  if (column.storage() == Storage::f64) return column.data<double>()[slot];
  Int128 unscaled =
      column.storage() == Storage::i128 ? column.data<Int128>()[slot] : column.data<std::int64_t>()[slot];
  return decimal::to_double(unscaled, column.type().scale);
}

double for_ranking(double value) {
  return std::isnan(value) ? -std::numeric_limits<double>::infinity() : value;
}

}  // namespace

class ResultCharts::Chart {
 public:
  explicit Chart(const StepRef& step) : roles_(roles_of(*step)), zone_(step.plan->time_zone) {}

  const Roles& roles() const { return roles_; }

  void add(const Queue& queue, Micros now) {
    if (roles_.measures.empty()) return;
    partial_ = partial_ || queue.overflowed;
    rankings_left_ = rankings_per_digest;
    // Each of the step's actors emits its own keys, window after window, but keys must meet in the same
    // window.
    std::vector<Result> results;
    for (const BatchPtr& batch : queue.batches) list_results(*batch, now, results);
    std::ranges::stable_sort(results, {}, &Result::time);
    for (const Result& result : results) {
      if (result.time > newest_) begin_window(result.time);
      if (Series* series = series_for(result.hash, *result.batch, result.slot))
        put(*series, result.time, *result.batch, result.slot);
    }
  }

  Json json(std::size_t column) const {
    std::vector<std::string> names;
    for (std::size_t measure : roles_.measures) names.push_back(roles_.fields[measure].name);
    if (column >= names.size()) column = 0;
    std::vector<const Series*> best;
    for (const Series& series : series_) best.push_back(&series);
    std::ranges::stable_sort(best, std::greater(),
                             [&](const Series* series) { return rank_of(*series, column); });
    best.resize(std::min(best.size(), keys_drawn));
    std::vector<Json> lines;
    for (const Series* series : best) {
      std::vector<std::int64_t> times;
      std::vector<double> values;
      for (const Point& point : series->points) {
        times.push_back(point.time / millisecond);
        values.push_back(point.values[column]);
      }
      lines.push_back(Json::object({{"key", series->label}, {"times", times}, {"values", values}}));
    }
    return Json::object({{"columns", names},
                         {"column", column},
                         {"partial", partial_ || series_.size() > keys_drawn},
                         {"series", lines}});
  }

 private:
  struct Result {
    Micros time = 0;
    std::uint64_t hash = 0;
    const Batch* batch = nullptr;
    std::uint32_t slot = 0;
  };
  struct Point {
    Micros time = 0;
    std::vector<double> values;
  };
  struct Series {
    std::uint64_t hash = 0;
    std::string label;
    std::uint64_t last_window = 0;
    /// By time. Never empty between calls.
    std::deque<Point> points;
  };
  /// Fresh keys come before stale ones, then the greater latest value.
  using Rank = std::pair<bool, double>;

  Rank rank_of(const Series& series, std::size_t column) const {
    return {windows_ - series.last_window < stale_windows, for_ranking(series.points.back().values[column])};
  }

  void list_results(const Batch& batch, Micros now, std::vector<Result>& results) const {
    std::vector<ColumnPtr> keys;
    for (std::size_t key : roles_.keys) keys.push_back(batch.columns[key]);
    ColumnPtr hashes = hash_keys(keys, batch.slots);
    const Column* ends = roles_.end ? batch.columns[*roles_.end].get() : nullptr;
    for (std::size_t row = 0; row < batch.rows(); ++row) {
      std::uint32_t slot = batch.slot(row);
      Micros time = ends ? ends->data<Micros>()[slot] : batch.times ? batch.times->data<Micros>()[slot] : now;
      // What a global window emits at the end of its input has no finite time.
      if (time > end_of_time / 2 || time < start_of_time / 2) time = newest_ == start_of_time ? now : newest_;
      results.push_back({time, hashes->data<std::uint64_t>()[slot], &batch, slot});
    }
  }

  void begin_window(Micros time) {
    newest_ = time;
    ++windows_;
    challengers_.clear();
  }

  /// Null for a key that is not worth following.
  Series* series_for(std::uint64_t hash, const Batch& batch, std::uint32_t slot) {
    auto known = std::ranges::find(series_, hash, &Series::hash);
    if (known != series_.end()) return &*known;
    Series* place = series_.size() < keys_followed
                        ? &series_.emplace_back()
                        : beaten_by({true, for_ranking(number_at(*batch.columns[roles_.measures[0]], slot))});
    if (place) *place = {hash, label_of(batch, slot)};
    return place;
  }

  /// The series that gives its place to a key of this rank, if any. The better half are safe for a whole
  /// window, since their own rows of that window may be yet to come.
  Series* beaten_by(Rank rank) {
    partial_ = true;
    if (rankings_left_ == 0) return nullptr;
    auto by_rank = [&](const Series* series) { return rank_of(*series, 0); };
    if (challengers_.empty()) {
      for (Series& series : series_) challengers_.push_back(&series);
      std::ranges::nth_element(challengers_, challengers_.begin() + keys_followed / 2, {}, by_rank);
      challengers_.resize(keys_followed / 2);
      weakest_ = nullptr;
    }
    if (!weakest_) {
      weakest_ = std::ranges::min(challengers_, {}, by_rank);
      --rankings_left_;
    }
    return rank > by_rank(weakest_) ? std::exchange(weakest_, nullptr) : nullptr;
  }

  std::string label_of(const Batch& batch, std::uint32_t slot) const {
    std::string label;
    for (std::size_t key : roles_.keys) {
      const Column& column = *batch.columns[key];
      if (key != roles_.keys.front()) label += ", ";
      label += column.is_null(slot) ? "NULL" : to_text(column.get(slot), zone_);
    }
    if (label.size() <= label_bytes) return label;
    std::size_t cut = label_bytes;
    while (cut > 0 && (label[cut] & 0xc0) == 0x80) --cut;  // Not inside a character.
    return label.substr(0, cut) + "…";
  }

  /// A later result for the same window replaces the earlier one, and a retraction leaves a gap.
  void put(Series& series, Micros time, const Batch& batch, std::uint32_t slot) const {
    auto point = std::ranges::lower_bound(series.points, time, {}, &Point::time);
    if (point == series.points.end() || point->time != time) point = series.points.insert(point, {time});
    point->values.clear();
    for (std::size_t measure : roles_.measures) {
      point->values.push_back(retracts(batch.change(slot)) ? no_value
                                                           : number_at(*batch.columns[measure], slot));
    }
    if (series.points.size() > points_per_key) series.points.pop_front();
    series.last_window = windows_;
  }

  Roles roles_;
  Zone zone_;
  std::vector<Series> series_;
  /// The worse half, and the one to give up next, once known. `series_` is full by then, so it does not move.
  std::vector<Series*> challengers_;
  Series* weakest_ = nullptr;
  int rankings_left_ = 0;
  Micros newest_ = start_of_time;
  std::uint64_t windows_ = 0;
  /// Some keys or rows are not drawn.
  bool partial_ = false;
};

ResultCharts::ResultCharts() = default;
ResultCharts::~ResultCharts() = default;

void ResultCharts::add(const StepRef& step, const BatchPtr& results) {
  if (rows_in(results) == 0) return;
  std::scoped_lock lock(queues_mutex_);
  Queue& queue = queues_[step->name];
  if (queue.step.plan != step.plan) queue = {step};
  queue.batches.push_back(results);
  queue.rows += results->slots;
  while (queue.rows > rows_per_digest && queue.batches.size() > 1) {
    queue.rows -= queue.batches.front()->slots;
    queue.batches.pop_front();
    queue.overflowed = true;
  }
}

void ResultCharts::digest(Micros now) {
  std::map<std::string, Queue> queues;
  {
    std::scoped_lock lock(queues_mutex_);
    queues.swap(queues_);
  }
  std::scoped_lock lock(charts_mutex_);
  for (const auto& [name, queue] : queues) {
    if (std::exchange(charted_plan_, queue.step.plan) != queue.step.plan)
      std::erase_if(charts_, [&](const auto& entry) { return !charted_plan_->find(entry.first); });
    std::unique_ptr<Chart>& chart = charts_[name];
    if (!chart || chart->roles() != roles_of(*queue.step)) chart = std::make_unique<Chart>(queue.step);
    chart->add(queue, now);
  }
}

Json ResultCharts::json(const StepRef& step, std::size_t column) const {
  std::scoped_lock lock(charts_mutex_);
  auto found = charts_.find(step->name);
  return found == charts_.end() ? Chart(step).json(column) : found->second->json(column);
}

}  // namespace weir
