#include "dsl/sql/ranking.hpp"

#include <algorithm>

#include "dsl/expr/typing.hpp"
#include "dsl/sql/windows.hpp"

namespace weir::sql {
namespace {

struct Limit {
  std::int64_t count = 0;
  /// The condition holds for every rank up to `count`.
  bool implied = false;
};

std::optional<Limit> limit_in(const Expr& condition, std::size_t rank) {
  if (condition.arguments.size() != 2) return std::nullopt;
  const std::size_t side = is_column(condition.arguments[0], rank) ? 0 : 1;
  const auto* number = std::get_if<std::int64_t>(&condition.arguments[1 - side]->literal);
  if (number == nullptr || *number < 0 || !is_column(condition.arguments[side], rank)) return std::nullopt;
  if (condition.function == "=") return Limit{*number, *number == 1};
  if (condition.function == (side == 0 ? "<=" : ">=")) return Limit{*number, true};
  if (condition.function == (side == 0 ? "<" : ">")) return Limit{*number - 1, true};
  return std::nullopt;
}

/// Takes the limit out of `where`, if nothing else is left of it.
std::optional<std::int64_t> take_limit(ExprPtr& where, std::size_t rank) {
  std::optional<std::int64_t> count;
  std::vector<ExprPtr> rest;
  for (const ExprPtr& condition : conjuncts(where)) {
    const auto limit = limit_in(*condition, rank);
    if (limit) count = std::min(count.value_or(limit->count), limit->count);
    if (!limit || !limit->implied) rest.push_back(condition);
  }
  where = all_of(std::move(rest));
  return count;
}

Value zero_of(Type type) {
  switch (type.kind) {
    case TypeKind::boolean: return false;
    case TypeKind::integer: return std::int64_t{0};
    case TypeKind::floating: return 0.0;
    case TypeKind::decimal: return Decimal{0, type.scale};
    case TypeKind::timestamp: return Timestamp{};
    default: return std::string();
  }
}

class Ranker {
 public:
  Ranker(Relation& relation, Builder& builder)
      : relation_(relation), builder_(builder), ranking_(*relation.ranking) {
    rank_field_ = relation.schema.fields.back();
    relation.schema.fields.pop_back();
    for (const ExprPtr& key : ranking_.partition) {
      const bool of_older_window = relation.windows && key->column < relation.windows->start;
      const TimeRole role = of_older_window ? TimeRole::none : relation.role(key);
      if (role == TimeRole::window_start) start_ = key;
      if (role == TimeRole::window_end) end_ = key;
      if (role != TimeRole::window_start && role != TimeRole::window_end) keys_.push_back(key);
    }
  }

  void rank(std::int64_t count) {
    if (count < 1) throw ExprError(ranking_.span, "no row number passes the limit", "row numbers start at 1");
    const TimeRole order = relation_.role(ranking_.order[0].value);
    const bool by_time = order == TimeRole::event_time || order == TimeRole::processing_time;
    const bool deduplicates = count == 1 && ranking_.order.size() == 1 && by_time;
    if (end_ && (start_ || !deduplicates)) {
      if (deduplicates && relation_.windows &&
          ranking_.order[0].value->canonical == relation_.windows->time->canonical) {
        return keep_one_of_each_window();
      }
      return keep_top(count);
    }
    if (!deduplicates) {
      throw ExprError(ranking_.span, "top-N without a window is not supported",
                      "PARTITION BY window_start, window_end; or, to deduplicate, ORDER BY the time "
                      "attribute alone and keep row 1");
    }
    deduplicate(order);
  }

 private:
  void deduplicate(TimeRole order) {
    if (relation_.schema.updating) {
      throw ExprError(ranking_.span, "deduplicating a stream that updates its rows is not supported");
    }
    write_out_windows(relation_, builder_);
    builder_.filter(relation_, ranking_.where, ranking_.span);
    DedupStep dedup{.keys = ranking_.partition, .ttl = builder_.host().ttl};
    if (dedup.keys.empty()) dedup.keys.push_back(make_int(0));
    if (order == TimeRole::event_time) dedup.order = DedupStep::Order::event_time;
    if (ranking_.order[0].descending) {
      dedup.keep = DedupStep::Keep::last;
      dedup.emit = DedupStep::Emit::changes;
    }
    rank_all_first(builder_.add(relation_, dedup, relation_.schema.fields, ranking_.span));
  }

  void rank_all_first(StreamRef kept) {
    builder_.move_on(relation_, {kept});
    const auto one = [&](std::size_t column) { return column == ranking_.column ? make_int(1) : nullptr; };
    for (Column& column : relation_.columns) column.value = substitute(column.value, one);
    if (relation_.where) relation_.where = substitute(relation_.where, one);
  }

  /// Finishes a window step whose outputs so far are the input's fields.
  StreamRef add_window(WindowStep step) {
    if (relation_.schema.updating) {
      throw ExprError(ranking_.span,
                      "ranking the rows of a window function over a stream that updates is not supported");
    }
    step.outputs.insert(step.outputs.end(), {ResultBinder::window_start(), ResultBinder::window_end()});
    check_window_step(step, *relation_.windows);
    return builder_.add(relation_, std::move(step), relation_.schema.fields, relation_.windows->span);
  }

  /// The first or last value of every column. Those aggregates skip NULL, so it travels as a flag beside a
  /// zero.
  void keep_one_of_each_window() {
    WindowStep step = window_step(*relation_.windows, ranking_.where);
    step.keys = keys_;
    const bool last = ranking_.order[0].descending;
    const auto kept = [&](const ExprPtr& value) {
      const std::string name = last ? "last_value(" : "first_value(";
      step.aggregates.push_back({.kind = last ? AggregateKind::last_value : AggregateKind::first_value,
                                 .arguments = {value},
                                 .type = value->type,
                                 .text = name + value->text + ")",
                                 .canonical = name + value->canonical + ",)"});
      const AggregateCall& call = step.aggregates.back();
      return make_reference(1 + step.keys.size() + step.aggregates.size(), call.type, call.text,
                            call.canonical);
    };
    for (std::size_t i = 0; i < relation_.windows->start; ++i) {
      const ExprPtr field = column_expr(relation_.schema, i);
      const Syntax at{.span = ranking_.span, .text = field->text};
      const ExprPtr is_null = kept(make_call(at, "is null", Type::boolean(), {field}));
      const ExprPtr value = kept(
          make_call(at, "coalesce", field->type, {field, make_literal(zero_of(field->type), field->type)}));
      step.outputs.push_back(
          make_call(at, "case", field->type, {is_null, make_literal({}, field->type), value}));
    }
    rank_all_first(add_window(std::move(step)));
  }

  /// A top step reads the results of a window, so each row becomes a group of its own. The tag parts equal
  /// rows.
  void hold_rows_in_windows() {
    if (relation_.windows->shape.kind == WindowKind::session) {
      throw ExprError(ranking_.span, "top-N over the rows of a SESSION is not supported",
                      "aggregate the sessions first");
    }
    WindowStep step = window_step(*relation_.windows, ranking_.where);
    for (std::size_t i = 0; i < relation_.windows->start; ++i) {
      const ExprPtr field = step.keys.emplace_back(column_expr(relation_.schema, i));
      step.outputs.push_back(make_reference(2 + i, field->type, field->text, "key " + field->canonical));
    }
    step.keys.push_back(make_call({.text = "the row itself"}, "row tag", Type::integer(), {}));
    builder_.move_on(relation_, {add_window(std::move(step))});
  }

  void keep_top(std::int64_t count) {
    if (relation_.windows) {
      hold_rows_in_windows();
    } else {
      builder_.filter(relation_, ranking_.where, ranking_.span);
    }
    TopStep top{{start_ ? start_ : end_, end_}, ranking_.order, count};
    top.keys.insert(top.keys.end(), keys_.begin(), keys_.end());
    std::vector<Field> fields = relation_.schema.fields;
    fields.push_back(rank_field_);
    builder_.move_on(relation_, {builder_.add(relation_, std::move(top), std::move(fields), ranking_.span)});
  }

  Relation& relation_;
  Builder& builder_;
  Ranking ranking_;
  Field rank_field_;
  /// The PARTITION BY, parted into a window's bounds and the rest.
  ExprPtr start_;
  ExprPtr end_;
  std::vector<ExprPtr> keys_;
};

}  // namespace

void rank_if_limited(Relation& relation, Builder& builder) {
  if (!relation.ranking) return;
  if (const auto count = take_limit(relation.where, relation.ranking->column))
    Ranker(relation, builder).rank(*count);
}

void refuse_unlimited_ranking(const Relation& relation) {
  if (!relation.ranking) return;
  throw ExprError(relation.ranking->span, "ROW_NUMBER() without a limit is not supported",
                  "name it rn, and filter it in an outer query with WHERE rn = 1 or rn <= 10");
}

}  // namespace weir::sql
