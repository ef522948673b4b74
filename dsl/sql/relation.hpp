// What a part of a query stands for: streams that exist, and the work on them that no step does yet. Filters
// and computed columns wait here until a step can take them in, so that a subquery costs nothing.
#pragma once

#include "dsl/expr/binder.hpp"
#include "dsl/sql/lower.hpp"

namespace weir::sql {

struct Column {
  std::string name;
  ExprPtr value;
  bool hidden = false;
};

/// A window function whose rows have not been grouped, ranked or written out yet.
struct Windows {
  WindowStep shape;
  ExprPtr time;
  std::vector<ExprPtr> partition;
  /// The column of window_start; window_end is the next.
  std::size_t start = 0;
  TextSpan span;
};

/// A ROW_NUMBER() whose limit has not been met yet.
struct Ranking {
  /// What is filtered out before ranking.
  ExprPtr where;
  std::vector<ExprPtr> partition;
  std::vector<TopStep::SortKey> order;
  std::size_t column = 0;
  TextSpan span;
};

/// Every expression is over `schema`: the fields of `inputs`, then those that `windows` and `ranking`
/// promise. The steps that keep such a promise put the columns where they were promised, so the expressions
/// stay valid.
struct Relation {
  std::vector<StreamRef> inputs;
  Schema schema;
  Roles roles;
  ExprPtr where;
  std::vector<Column> columns;
  std::optional<Windows> windows;
  std::optional<Ranking> ranking;

  /// Gives the new column.
  ExprPtr promise(const std::string& name, Type type, TimeRole role);
  TimeRole role(const ExprPtr& value) const { return role_of(*value, roles); }
  /// Each field of `schema`, as it is.
  std::vector<Column> fields() const;
};

/// Resolves names to the columns of a relation, which must stay as it is meanwhile.
class Names {
 public:
  Names(const Relation& relation, std::string alias, const Extensions* extensions);
  Names(const Names&) = delete;

  /// Null if it is no column and no built-in time attribute.
  ExprPtr find(const Syntax& syntax) const;
  const Binder& binder() const { return binder_; }

 private:
  const Relation& relation_;
  std::string alias_;
  Schema visible_;
  std::map<std::string_view, ExprPtr> values_;
  Binder binder_;
};

class Builder {
 public:
  explicit Builder(const Host& host) : host_(host) {}

  const Host& host() const { return host_; }
  const Extensions* extensions() const { return host_.plan.extensions.get(); }

  Relation read(std::vector<StreamRef> streams) const;
  /// Lets the relation's columns read `streams`, which have done its waiting work but for `where`.
  void move_on(Relation& relation, std::vector<StreamRef> streams) const;

  StreamRef add(const Relation& input, decltype(Step::spec) spec, std::vector<Field> fields, TextSpan place,
                std::string name = "");
  /// A select step with these columns, for the rows that pass `where`.
  StreamRef select(const Relation& input, const ExprPtr& where, const std::vector<Column>& columns,
                   TextSpan place, std::string name = "");
  /// Throws once the query has made more columns than a job may have.
  void count_columns(std::size_t count, TextSpan place);
  /// Adds a select step if `where` is set.
  void filter(Relation& relation, const ExprPtr& where, TextSpan place);

 private:
  const Host& host_;
  std::map<std::string_view, int> counts_;
  std::size_t columns_ = 0;
};

std::vector<Field> fields_of(const std::vector<Column>& columns);

/// Both, where either may be null.
ExprPtr both(const ExprPtr& first, const ExprPtr& second);
/// Null if there are none.
ExprPtr all_of(std::vector<ExprPtr> conditions);
std::vector<ExprPtr> conjuncts(const ExprPtr& condition);

/// Replaces each column for which `replacement` gives an expression.
ExprPtr substitute(const ExprPtr& value, const std::function<ExprPtr(std::size_t column)>& replacement);

inline bool is_column(const ExprPtr& value, std::size_t column) {
  return value->kind == Expr::Kind::column && value->column == column;
}

}  // namespace weir::sql
