#include "dsl/expr/typing.hpp"

#include <fmt/core.h>
#include <re2/re2.h>
#include <xxhash.h>

#include <algorithm>

#include "dsl/expr/parser.hpp"
#include "dsl/expr/tokens.hpp"
#include "dsl/limits.hpp"
#include "dsl/words.hpp"

namespace weir {
namespace {

constexpr int max_digits = 38;
constexpr int least_quotient_scale = 6;
/// Longer canonical forms are hashed, or a chain of n terms would hold n² bytes.
constexpr std::size_t longest_canonical = 200;

std::string canonical_of(const Value& value) {
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? "true" : "false";
  if (const auto* whole = std::get_if<std::int64_t>(&value)) return std::to_string(*whole);
  if (const auto* real = std::get_if<double>(&value)) return fmt::format("{}", *real);
  if (const auto* exact = std::get_if<Decimal>(&value)) return fmt::format("{}", exact->unscaled);
  if (const auto* text = std::get_if<std::string>(&value)) return fmt::format("{}'{}'", text->size(), *text);
  return "null";
}

std::string shortened(std::string canonical) {
  if (canonical.size() <= longest_canonical) return canonical;
  const XXH128_hash_t hash = XXH3_128bits(canonical.data(), canonical.size());
  return fmt::format("#{:016x}{:016x}", hash.high64, hash.low64);
}

int whole_digits(Type type) { return type.precision - type.scale; }
Type capped_decimal(int whole, int scale) {
  return Type::decimal(std::clamp(whole + scale, 1, max_digits), scale);
}

/// Flink's rule for a result that needs over 38 digits: it gives up places, down to six, for whole digits.
Type adjusted_decimal(int whole, int scale) {
  const int room = std::max(max_digits - whole, least_quotient_scale);
  return capped_decimal(whole, std::min(scale, room));
}

/// Flink types a small literal as a 32-bit INT, whose ten digits decide how many places a quotient has.
Type flink_decimal_type_of(const Expr& expr) {
  const Type type = decimal_type_of(expr);
  if (expr.type.kind == TypeKind::decimal) return type;
  const auto* whole = std::get_if<std::int64_t>(&expr.literal);
  return Type::decimal(whole != nullptr && *whole == static_cast<std::int32_t>(*whole) ? 10 : 19, 0);
}

const std::string* string_literal(const Expr& expr) { return std::get_if<std::string>(&expr.literal); }

bool can_cast(TypeKind from, TypeKind to) {
  if (from == TypeKind::rest) return false;
  if (from == to || from == TypeKind::string || to == TypeKind::string) return true;
  return from != TypeKind::timestamp && to != TypeKind::timestamp;
}

ExprPtr decimal_arithmetic(const Syntax& at, char op, const ExprPtr& left, const ExprPtr& right,
                           Dialect dialect) {
  const auto type_of = dialect == Dialect::flink || op == '/' ? flink_decimal_type_of : decimal_type_of;
  const Type a = type_of(*left);
  const Type b = type_of(*right);
  const std::string function(1, op);
  if (op == '/') {
    const int scale = std::max(least_quotient_scale, a.scale + b.precision + 1);
    return make_call(at, function, adjusted_decimal(whole_digits(a) + b.scale, scale), {left, right});
  }
  if (op == '*') {
    const int whole = whole_digits(a) + whole_digits(b) + (dialect == Dialect::flink ? 1 : 0);
    const int scale = a.scale + b.scale;
    if (dialect == Dialect::flink)
      return make_call(at, function, adjusted_decimal(whole, scale), {left, right});
    if (scale > max_digits) {
      throw ExprError(at.span, fmt::format("this product has {} decimal places, and 38 is the most", scale),
                      "round() one of its factors first");
    }
    return make_call(at, function, capped_decimal(whole, scale), {left, right});
  }
  const int whole = std::max(whole_digits(a), whole_digits(b)) + (op == '%' ? 0 : 1);
  const Type type = capped_decimal(whole, std::max(a.scale, b.scale));
  ExprPtr result = make_call(at, function, type, {make_cast(at, left, type), make_cast(at, right, type)});
  return dialect == Dialect::flink && op != '%' ? make_cast(at, result, adjusted_decimal(whole, type.scale))
                                                : result;
}

void gather_columns(const Expr& expr, std::vector<std::size_t>& columns) {
  if (expr.kind == Expr::Kind::column) columns.push_back(expr.column);
  for (const ExprPtr& argument : expr.arguments) gather_columns(*argument, columns);
}

}  // namespace

std::vector<std::size_t> columns_of(const Expr& expr) {
  std::vector<std::size_t> columns;
  gather_columns(expr, columns);
  std::sort(columns.begin(), columns.end());
  columns.erase(std::unique(columns.begin(), columns.end()), columns.end());
  return columns;
}

ExprPtr make_literal(Value value, Type type) {
  auto expr = std::make_shared<Expr>();
  expr->type = type;
  expr->constant = true;
  const auto* string = std::get_if<std::string>(&value);
  expr->text = string != nullptr ? "'" + *string + "'" : canonical_of(value);
  if (const auto* exact = std::get_if<Decimal>(&value); exact != nullptr && exact->scale > 0) {
    expr->text = fmt::format("{:0{}}", exact->unscaled, exact->scale + (exact->unscaled < 0 ? 2 : 1));
    expr->text.insert(expr->text.size() - static_cast<std::size_t>(exact->scale), ".");
  }
  expr->canonical = shortened(canonical_of(value) + ":" + to_string(type));
  expr->literal = std::move(value);
  return expr;
}

ExprPtr make_untyped_null() {
  auto expr = std::make_shared<Expr>(*make_literal({}, Type::string()));
  expr->canonical = "null";
  return expr;
}

bool is_untyped_null(const Expr& expr) { return expr.canonical == "null"; }

ExprPtr make_reference(std::size_t column, Type type, std::string text, std::string canonical) {
  auto expr = std::make_shared<Expr>();
  expr->kind = Expr::Kind::column;
  expr->type = type;
  expr->column = column;
  expr->text = std::move(text);
  expr->canonical = std::move(canonical);
  return expr;
}

ExprPtr make_call(const Syntax& at, std::string_view function, Type type, std::vector<ExprPtr> arguments,
                  const ScalarFunction* custom) {
  auto expr = std::make_shared<Expr>();
  expr->kind = Expr::Kind::call;
  expr->type = type;
  expr->function = function;
  expr->custom = custom;
  expr->text = at.text;
  expr->constant = custom == nullptr && !is_one_of(function, "now _op") && function != "row tag";
  std::string canonical = expr->function + "(";
  for (const ExprPtr& argument : arguments) {
    expr->height = std::max(expr->height, argument->height + 1);
    expr->nodes += argument->nodes;
    expr->constant = expr->constant && argument->constant;
    canonical += argument->canonical + ",";
  }
  // Each operator of a chain may bring a conversion with it.
  if (expr->height > 2 * (limits::expression_chain + 1)) throw too_long_a_chain(at.span);
  if (expr->nodes > limits::expression_terms) throw too_many_terms(at.span);
  expr->canonical = shortened(canonical + "):" + to_string(type));
  expr->arguments = std::move(arguments);
  return expr;
}

Type decimal_type_of(const Expr& expr) {
  if (expr.type.kind == TypeKind::decimal) return expr.type;
  const auto* whole = std::get_if<std::int64_t>(&expr.literal);
  if (whole == nullptr) return Type::decimal(19, 0);
  return Type::decimal(static_cast<int>(std::to_string(*whole).size()) - (*whole < 0 ? 1 : 0), 0);
}

ExprPtr make_cast(const Syntax& at, const ExprPtr& value, Type type, Dialect dialect,
                  std::string_view function) {
  if (is_untyped_null(*value)) return make_literal({}, type);
  if (value->type == type) return value;
  if (!can_cast(value->type.kind, type.kind)) {
    std::string hint;
    if (type == Type::timestamp())
      hint = "to_timestamp_ltz(x, 0) reads epoch seconds, and (x, 3) milliseconds";
    if (value->type == Type::timestamp()) hint = "unix_timestamp(x) gives epoch seconds";
    throw ExprError(at.span, fmt::format("can't cast {} to {}", to_string(value->type), to_string(type)),
                    hint);
  }
  const std::string* text = string_literal(*value);
  if (text != nullptr && type == Type::timestamp() && function == "cast") {
    static const RE2 date(R"(^\s*\d{4}[-/](0?[1-9]|1[0-2])[-/](0?[1-9]|[12]\d|3[01])($|[ Tt]))");
    if (!RE2::PartialMatch(*text, date)) {
      throw ExprError(at.span, fmt::format("{} is not a timestamp", value->text),
                      "write '2024-05-01 09:30:00'");
    }
  }
  const bool prints_as_flink = dialect == Dialect::flink && type == Type::string() && !is_exact(value->type);
  if (!prints_as_flink) return make_call(at, function, type, {value});
  // Flink prints as many fraction digits as a timestamp's type has: 3 unless a cast says otherwise.
  return make_call(at, "flink text", type,
                   {value, value->function == "cut fraction" ? value->arguments[1] : make_int(-1)});
}

ExprPtr coerce(const Syntax& at, const ExprPtr& value, Type type) {
  const bool widens = type == Type::floating() ? is_number(value->type)
                                               : type.kind == TypeKind::decimal && is_exact(value->type);
  const bool spells_time = type == Type::timestamp() && string_literal(*value) != nullptr;
  if (value->type == type || widens || spells_time || is_untyped_null(*value))
    return make_cast(at, value, type);
  throw ExprError(
      at.span, fmt::format("expected {}, but {} is {}", to_string(type), value->text, to_string(value->type)),
      type == Type::boolean() ? "compare it with something"
                              : fmt::format("convert it with CAST({} AS {})", value->text, to_string(type)));
}

Type common_type(const Syntax& at, std::span<const ExprPtr> values) {
  const Expr* widest = nullptr;
  int whole = 0;
  int scale = 0;
  for (const ExprPtr& value : values) {
    if (is_untyped_null(*value)) continue;
    if (is_exact(value->type)) {
      whole = std::max(whole, whole_digits(decimal_type_of(*value)));
      scale = std::max<int>(scale, value->type.scale);
    }
    if (widest == nullptr) widest = value.get();
    const Type so_far = widest->type;
    if (is_number(so_far) && is_number(value->type)) {
      if (so_far != Type::floating() && value->type != Type::integer()) widest = value.get();
    } else if (value->type == Type::timestamp() && string_literal(*widest) != nullptr) {
      widest = value.get();
    } else if (so_far != value->type && (so_far != Type::timestamp() || string_literal(*value) == nullptr)) {
      const bool quoted = string_literal(*value) != nullptr || string_literal(*widest) != nullptr;
      throw ExprError(
          at.span,
          fmt::format("can't mix {} ({}) with {} ({})", widest->text, to_string(so_far), value->text,
                      to_string(value->type)),
          quoted ? "drop the quotes, or CAST one to the other's type" : "CAST one to the other's type");
    }
  }
  if (widest == nullptr) return Type::string();
  return widest->type.kind == TypeKind::decimal ? capped_decimal(whole, scale) : widest->type;
}

std::vector<ExprPtr> unify(const Syntax& at, std::vector<ExprPtr> values) {
  const Type type = common_type(at, values);
  for (ExprPtr& value : values) value = coerce(at, value, type);
  return values;
}

ExprPtr make_arithmetic(const Syntax& at, char op, ExprPtr left, ExprPtr right, Dialect dialect) {
  for (ExprPtr* operand : {&left, &right}) {
    if (is_untyped_null(**operand)) *operand = make_literal({}, Type::integer());
    const Type type = (*operand)->type;
    if (is_number(type)) continue;
    std::string hint = "CAST it to a number";
    if (type == Type::string() && op == '+') hint = "join strings with ||, or CAST it to a number";
    if (type == Type::timestamp())
      hint = "add an INTERVAL '5' MINUTE, or use timestampdiff(SECOND, earlier, later)";
    throw ExprError(
        at.span, fmt::format("{} needs numbers, but {} is {}", op, (*operand)->text, to_string(type)), hint);
  }
  const bool whole = left->type == Type::integer() && right->type == Type::integer();
  const bool real = left->type == Type::floating() || right->type == Type::floating();
  if (!whole && !real) return decimal_arithmetic(at, op, left, right, dialect);
  const Type type = real || (op == '/' && dialect == Dialect::weir) ? Type::floating() : Type::integer();
  const bool may_be_infinite = real && op == '/' && dialect == Dialect::flink;
  return make_call(at, may_be_infinite ? "ieee /" : std::string(1, op), type,
                   {make_cast(at, left, type), make_cast(at, right, type)});
}

ExprPtr make_comparison(const Syntax& at, std::string_view op, const ExprPtr& left, const ExprPtr& right) {
  if (is_exact(left->type) && is_exact(right->type)) {
    const Type a = decimal_type_of(*left);
    const Type b = decimal_type_of(*right);
    if (std::max(whole_digits(a), whole_digits(b)) + std::max(a.scale, b.scale) > max_digits) {
      // No decimal holds both, so a conversion could overflow.
      const ExprPtr order = make_call(at, "compare decimals", Type::integer(), {left, right});
      return make_call(at, op, Type::boolean(), {order, make_int(0)});
    }
  }
  return make_call(at, op, Type::boolean(), unify(at, {left, right}));
}

}  // namespace weir
