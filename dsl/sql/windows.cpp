#include "dsl/sql/windows.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "dsl/expr/tokens.hpp"
#include "dsl/expr/typing.hpp"
#include "dsl/limits.hpp"
#include "dsl/words.hpp"

namespace weir::sql {
namespace {

/// Flink aligns every window to 1970-01-01 on the local clock, so 24 hours are a day and a week is 7 days.
Duration length_of(const Syntax& syntax) {
  if (syntax.kind == Syntax::Kind::call && syntax.name == "negate") {
    const Duration length = length_of(*syntax.arguments[0]);
    return {length.unit, -length.count};
  }
  if (syntax.kind != Syntax::Kind::interval) {
    throw ExprError(syntax.span, "expected an interval", "write it like INTERVAL '5' MINUTE");
  }
  const Micros elapsed = syntax.interval.elapsed();
  const bool whole_days = syntax.interval.unit != Duration::Unit::months && elapsed % day == 0;
  return whole_days ? Duration{Duration::Unit::days, elapsed / day} : syntax.interval;
}

Duration positive_length(const Syntax& syntax) {
  const Duration length = length_of(syntax);
  if (length.count <= 0) throw ExprError(syntax.span, "a window's length must be more than zero");
  return length;
}

Micros fixed_length(const Syntax& syntax, Duration length) {
  if (length.unit != Duration::Unit::months) return length.elapsed();
  throw ExprError(syntax.span, "this can't be in months, since they differ in length", "use days or hours");
}

[[noreturn]] void refuse_mixed(const Expr& value, const Windows& windows) {
  throw ExprError(windows.span,
                  fmt::format("a window's bounds can't be used on each of its rows, as in {}", value.text),
                  "use window_start and window_end outside aggregates, and apart from other columns");
}

std::set<std::string> canonical_set(const std::vector<ExprPtr>& values) {
  std::set<std::string> set;
  for (const ExprPtr& value : values) set.insert(value->canonical);
  return set;
}

}  // namespace

Windows windows_of(const WindowCall& call, const ExprPtr& time, const Relation& input) {
  const TimeRole role = input.role(time);
  if (role != TimeRole::event_time && role != TimeRole::processing_time) {
    std::string hint = "set event_time on the source and pass that column on as it is, or use proctime";
    for (const Column& column : input.columns) {
      if (input.role(column.value) == TimeRole::event_time)
        hint = fmt::format("the event time is '{}'", column.name);
    }
    if (role == TimeRole::window_start || role == TimeRole::window_end)
      hint = "a window's results go by window_time";
    throw ExprError(call.time->span, fmt::format("'{}' is not a time attribute", call.time->text), hint);
  }
  Windows windows{.time = time, .start = input.schema.fields.size(), .span = call.span};
  WindowStep& shape = windows.shape;
  shape.kind = call.kind;
  shape.time = role == TimeRole::event_time ? TimeDomain::event : TimeDomain::processing;
  if (call.kind == WindowKind::session) {
    shape.gap = fixed_length(*call.lengths[0], positive_length(*call.lengths[0]));
    return windows;
  }
  const std::size_t size = call.kind == WindowKind::tumble ? 0 : 1;
  shape.slide = positive_length(*call.lengths[0]);
  shape.size = positive_length(*call.lengths[size]);
  if (call.lengths.size() > size + 1)
    shape.offset = fixed_length(*call.lengths.back(), length_of(*call.lengths.back()));
  return windows;
}

void apply_window_function(Relation& relation, const WindowCall& call, const Names& names) {
  Windows windows = windows_of(call, names.binder().bind(*call.time), relation);
  for (const SyntaxPtr& key : call.partition) windows.partition.push_back(names.binder().bind(*key));
  relation.windows = std::move(windows);
  std::erase_if(relation.columns, [](const Column& column) {
    return is_one_of(column.name, "window_start window_end window_time");
  });
  const ExprPtr start = relation.promise("window_start", Type::timestamp(), TimeRole::window_start);
  const ExprPtr end = relation.promise("window_end", Type::timestamp(), TimeRole::window_end);
  relation.columns.insert(relation.columns.end(),
                          {{"window_start", start}, {"window_end", end}, {"window_time", window_time(end)}});
}

void write_out_windows(Relation& relation, Builder& builder) {
  if (!relation.windows) return;
  const Windows windows = *relation.windows;
  const WindowStep& shape = windows.shape;
  const std::string hint = "add GROUP BY window_start, window_end";
  if (shape.kind == WindowKind::session || shape.size.unit == Duration::Unit::months ||
      shape.slide.unit == Duration::Unit::months) {
    throw ExprError(windows.span,
                    "sessions and windows of months are supported only with a GROUP BY of both their bounds",
                    hint);
  }
  const Micros size = shape.size.elapsed();
  const Micros slide = shape.slide.elapsed();
  const bool cumulates = shape.kind == WindowKind::cumulate;
  if (cumulates && size % slide != 0) throw ExprError(windows.span, "the step does not divide the size");
  const std::int64_t copies = (size + slide - 1) / slide;
  if (copies > limits::ungrouped_windows_per_row) {
    throw ExprError(windows.span,
                    fmt::format("each row would be written out {} times, and the limit is {}", copies,
                                limits::ungrouped_windows_per_row),
                    hint);
  }

  const Syntax at{.span = windows.span, .text = "the window's bounds"};
  const auto shifted = [&](const ExprPtr& time, Micros length) {
    return make_call(at, (cumulates ? size : slide) <= hour && size < day ? "add micros" : "add local micros",
                     Type::timestamp(), {time, make_int(length)});
  };
  const ExprPtr latest_start =
      make_call(at, "floor micros", Type::timestamp(),
                {windows.time, make_int(shape.offset), make_int(cumulates ? size : slide)});
  std::vector<Column> columns = relation.fields();
  std::vector<StreamRef> streams;
  for (std::int64_t i = 0; i < copies; ++i) {
    const ExprPtr end = shifted(latest_start, cumulates ? (i + 1) * slide : size - i * slide);
    columns[windows.start].value = cumulates || i == 0 ? latest_start : shifted(latest_start, -i * slide);
    columns[windows.start + 1].value = end;
    const ExprPtr holds_row = size == slide ? nullptr : make_comparison(at, "<", windows.time, end);
    streams.push_back(builder.select(relation, holds_row, columns, windows.span));
  }
  builder.move_on(relation, std::move(streams));
}

Reads what_is_read(const ExprPtr& value, const Windows& windows) {
  const std::vector<std::size_t> columns = columns_of(*value);
  if (columns.empty() || columns.back() < windows.start) return Reads::row;
  return columns.front() < windows.start ? Reads::both : Reads::bounds;
}

ExprPtr over_result(const ExprPtr& value, const Windows& windows) {
  return substitute(value, [&](std::size_t column) {
    return column == windows.start ? ResultBinder::window_start() : ResultBinder::window_end();
  });
}

WindowStep window_step(const Windows& windows, const ExprPtr& where) {
  std::vector<ExprPtr> before;
  std::vector<ExprPtr> after;
  for (const ExprPtr& condition : conjuncts(where)) {
    switch (what_is_read(condition, windows)) {
      case Reads::row: before.push_back(condition); break;
      case Reads::bounds: after.push_back(over_result(condition, windows)); break;
      case Reads::both: refuse_mixed(*condition, windows);
    }
  }
  WindowStep step = windows.shape;
  step.where = all_of(std::move(before));
  step.having = all_of(std::move(after));
  return step;
}

void check_window_step(const WindowStep& step, const Windows& windows) {
  std::vector<ExprPtr> per_row = step.keys;
  for (const AggregateCall& call : step.aggregates) {
    per_row.insert(per_row.end(), call.arguments.begin(), call.arguments.end());
    if (call.filter) per_row.push_back(call.filter);
  }
  for (const ExprPtr& value : per_row) {
    if (what_is_read(value, windows) != Reads::row) refuse_mixed(*value, windows);
  }
  if (step.kind == WindowKind::session && canonical_set(step.keys) != canonical_set(windows.partition)) {
    throw ExprError(windows.span,
                    "a SESSION whose rows are grouped by other keys than its PARTITION BY is not supported",
                    "name the same columns in both");
  }
}

}  // namespace weir::sql
