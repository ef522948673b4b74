// Text to checked expressions. Everything here throws ExprError, placed within the text that it was given.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "dsl/expr/ast.hpp"
#include "dsl/plan.hpp"

namespace weir {

/// What an expression may refer to. Both must outlive the scope and its copies, which are cheap.
class Scope {
 public:
  explicit Scope(const Schema& input, const Extensions* extensions = nullptr);

  const Schema& input() const { return input_; }
  const Extensions* extensions() const { return extensions_; }
  /// Never finds the field that "*" carries.
  std::optional<std::size_t> find(std::string_view column) const;

 private:
  const Schema& input_;
  const Extensions* extensions_;
  std::shared_ptr<const std::map<std::string_view, std::size_t>> columns_;
};

/// Adds fields to a schema, and throws ExprError for a repeated name or one too many.
class FieldList {
 public:
  explicit FieldList(std::vector<Field>& fields) : fields_(fields) {}
  void add(Field field, TextSpan place);

 private:
  std::vector<Field>& fields_;
  std::set<std::string> names_;
};

ExprError too_many_columns(TextSpan place);

struct NamedExpr {
  ExprPtr expr;
  /// The alias; else a bare column's name; else one made from the words of the text, such as "sum_money".
  std::string name;
};

/// "expression" or "expression AS name".
NamedExpr bind_named(std::string_view text, const Scope& scope);

/// An expression that must be a bool.
ExprPtr bind_condition(std::string_view text, const Scope& scope);

/// "expression", perhaps followed by ASC or DESC.
TopStep::SortKey bind_sort_key(std::string_view text, const Scope& scope);

/// Reads field `index` of `schema`.
ExprPtr column_expr(const Schema& schema, std::size_t index);

/// "int", "decimal(10,2)", or one of SQL's spellings such as BIGINT, VARCHAR(20) or TIMESTAMP(3).
Type parse_type(std::string_view text);

/// Fills a window step's `keys`, `aggregates` and `outputs`. Set `step.kind` first; then add every key, then
/// the aggregates, then bind conditions. It can be used further after an ExprError.
class WindowBinder {
 public:
  /// Unless the window is global, the outputs start with window_start and window_end.
  WindowBinder(WindowStep& step, const Scope& scope);
  ~WindowBinder();

  /// "expression [AS name]" over the input.
  void add_key(std::string_view text);
  /// "expression [AS name]" over aggregate calls, keys, window bounds and the names of earlier outputs.
  void add_aggregate(std::string_view text);
  /// For `having` and `trigger.when`. It may use all that add_aggregate may, and so add to `aggregates`.
  ExprPtr bind_condition(std::string_view text);

  /// One for each of the step's `outputs`. Two of one name are an ExprError when the second is added.
  const std::vector<Field>& fields() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace weir
