// A Flink SQL query as it was written. Whatever it can't hold, the parser has refused by name.
#pragma once

#include <optional>

#include "dsl/expr/ast.hpp"
#include "dsl/plan.hpp"

namespace weir::sql {

struct Query;
struct From;
using QueryPtr = std::shared_ptr<const Query>;

/// ROW_NUMBER() OVER (PARTITION BY ... ORDER BY ...).
struct RowNumber {
  struct SortKey {
    SyntaxPtr value;
    bool descending = false;
    /// Set by a NULLS FIRST or NULLS LAST that goes against the default.
    bool nulls_highest = false;
  };
  std::vector<SyntaxPtr> partition;
  std::vector<SortKey> order;
};

/// One entry of a SELECT list: an expression, a row number, or else a *.
struct Item {
  SyntaxPtr value;
  std::optional<RowNumber> row_number;
  /// The alias, if any; of a *, the table's.
  std::string name;
  TextSpan span;
  /// It has a name, but * does not stand for it.
  bool hidden = false;
};

/// TUMBLE, HOP, CUMULATE or SESSION, as a table function or in a GROUP BY.
struct WindowCall {
  WindowKind kind = WindowKind::tumble;
  SyntaxPtr time;
  /// In the order of the function's parameters, so an offset comes last.
  std::vector<SyntaxPtr> lengths;
  std::vector<SyntaxPtr> partition;
  TextSpan span;
};

/// One of: a stream of the job; a subquery or a name from WITH; a window function over another From.
struct From {
  std::string stream;
  QueryPtr query;
  std::optional<WindowCall> window;
  std::shared_ptr<const From> windowed;
  std::string alias;
  TextSpan span;
};

struct Select {
  bool distinct = false;
  std::vector<Item> items;
  From from;
  SyntaxPtr where;
  /// GROUP BY () is present and empty.
  std::optional<std::vector<SyntaxPtr>> group_by;
  SyntaxPtr having;
  TextSpan span;
};

struct Query {
  /// Joined by UNION ALL.
  std::vector<Select> branches;
  /// The longest way down through subqueries. The parser bounds it, so whatever walks them may recurse.
  int depth = 0;
  /// The streams that it reads, each with the place where it is first named.
  std::map<std::string, TextSpan> streams;
};

/// Throws ExprError.
QueryPtr parse_query(std::string_view text);

/// The kind for "tumble", "hop", "cumulate" or "session".
std::optional<WindowKind> window_kind(std::string_view function);

SyntaxPtr name_syntax(const std::string& name, TextSpan place);

}  // namespace weir::sql
