// Builds checked nodes, and holds the rules by which types meet. Every Expr is made here.
#pragma once

#include <optional>
#include <span>

#include "dsl/expr/ast.hpp"
#include "dsl/expr/expr.hpp"

namespace weir {

ExprPtr make_literal(Value value, Type type);
inline ExprPtr make_int(std::int64_t value) { return make_literal(value, Type::integer()); }
inline ExprPtr make_string(std::string value) { return make_literal(std::move(value), Type::string()); }
/// A bare NULL, which takes whatever type it meets.
ExprPtr make_untyped_null();
bool is_untyped_null(const Expr& expr);

ExprPtr make_reference(std::size_t column, Type type, std::string text, std::string canonical);

/// `at` is the text that the node stands for. `function` names an entry of the evaluator's table.
ExprPtr make_call(const Syntax& at, std::string_view function, Type type, std::vector<ExprPtr> arguments,
                  const ScalarFunction* custom = nullptr);

inline bool is_exact(Type type) { return type.kind == TypeKind::integer || type.kind == TypeKind::decimal; }
inline bool is_number(Type type) { return is_exact(type) || type.kind == TypeKind::floating; }

/// The narrowest decimal that holds every value of an int or decimal expression.
Type decimal_type_of(const Expr& expr);

/// A conversion that the user asked for: `function` is "cast" or "try_cast".
ExprPtr make_cast(const Syntax& at, const ExprPtr& value, Type type, Dialect dialect = Dialect::weir,
                  std::string_view function = "cast");

/// A conversion that loses nothing, or makes a float. Throws if there is none.
ExprPtr coerce(const Syntax& at, const ExprPtr& value, Type type);

/// The type that all of `values` can take. Throws if there is none.
Type common_type(const Syntax& at, std::span<const ExprPtr> values);
std::vector<ExprPtr> unify(const Syntax& at, std::vector<ExprPtr> values);

/// `op` is one of + - * / %.
ExprPtr make_arithmetic(const Syntax& at, char op, ExprPtr left, ExprPtr right, Dialect dialect);
/// `op` is one of = <> < <= > >=.
ExprPtr make_comparison(const Syntax& at, std::string_view op, const ExprPtr& left, const ExprPtr& right);

}  // namespace weir
