// One entry of a source's `columns`: "field type" or "field type AS name".
#pragma once

#include <string_view>

#include "dsl/expr/ast.hpp"
#include "dsl/plan.hpp"

namespace weir {

struct ColumnDeclaration {
  Field field;
  SourceColumn source;
  /// Of the field's name.
  TextSpan place;
};

/// Throws ExprError.
ColumnDeclaration parse_column(std::string_view text);

/// The entries of "a int, b decimal(10,2)", as views of `text`.
std::vector<std::string_view> split_at_commas(std::string_view text);

}  // namespace weir
