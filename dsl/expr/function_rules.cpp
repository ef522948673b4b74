#include "dsl/expr/function_rules.hpp"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>

#include "dsl/expr/json_path.hpp"
#include "dsl/expr/literals.hpp"
#include "dsl/expr/time_pattern.hpp"
#include "dsl/expr/typing.hpp"
#include "dsl/words.hpp"

namespace weir {
namespace {

constexpr std::string_view sql_time_pattern = "yyyy-MM-dd HH:mm:ss";

const Syntax& place(const Call& call, std::size_t index) { return *call.syntax.arguments[index]; }

ExprPtr as(const Call& call, std::size_t index, Type type) {
  return coerce(place(call, index), call.arguments[index], type);
}

ExprPtr run(const Call& call, std::string_view function, Type type, std::vector<ExprPtr> arguments) {
  return make_call(call.syntax, function, type, std::move(arguments));
}

ExprPtr test(const Call& call, std::string_view function, std::vector<ExprPtr> arguments) {
  return run(call, function, Type::boolean(), std::move(arguments));
}

template <class T>
const T& literal(const Call& call, std::size_t index, std::string_view what) {
  const T* value = std::get_if<T>(&call.arguments[index]->literal);
  if (value == nullptr)
    throw ExprError(place(call, index).span, fmt::format("{} must be written out here", what));
  return *value;
}

ExprPtr pattern(const Call& call, std::size_t index, std::string_view letters) {
  if (index >= call.arguments.size()) return make_string(std::string(sql_time_pattern));
  try {
    parse_time_pattern(literal<std::string>(call, index, "the pattern"), letters);
  } catch (const Failure& failure) {
    throw ExprError(place(call, index).span, failure.what(), "write it like 'yyyy-MM-dd HH:mm:ss'");
  }
  return call.arguments[index];
}

Duration unit(const Call& call, std::size_t index) {
  const auto& word = literal<std::string>(call, index, "the unit");
  if (const auto length = length_of_unit(unit_name(word))) return *length;
  throw ExprError(
      place(call, index).span, fmt::format("unknown unit '{}'", word),
      "the units are MICROSECOND, MILLISECOND, SECOND, MINUTE, HOUR, DAY, WEEK, MONTH, QUARTER, YEAR");
}

/// Runs "<function> micros" or "<function> months", with the unit's length as the last argument.
ExprPtr by_unit(const Call& call, const std::string& function, Duration length, Type type,
                std::vector<ExprPtr> arguments) {
  const bool months = length.unit == Duration::Unit::months;
  arguments.push_back(make_int(months ? length.count : length.elapsed()));
  return run(call, function + (months ? " months" : " micros"), type, std::move(arguments));
}

/// `branches` holds conditions and results by turns, then the result if no condition holds.
ExprPtr make_case(const Call& call, std::vector<ExprPtr> branches) {
  std::vector<ExprPtr> results;
  for (std::size_t i = 1; i < branches.size(); i += 2) results.push_back(branches[i]);
  results.push_back(branches.back());
  const Type type = common_type(call.syntax, results);
  for (std::size_t i = 0; i < branches.size(); ++i) {
    const bool is_condition = i % 2 == 0 && i + 1 < branches.size();
    branches[i] = coerce(call.syntax, branches[i], is_condition ? Type::boolean() : type);
  }
  return run(call, "case", type, std::move(branches));
}

/// `function` is "floor" or "ceil". 1970 began on a Thursday; weeks begin on Monday, and Flink's on Sunday.
ExprPtr round_time(const Call& call, const std::string& function, const ExprPtr& time, Duration length) {
  const Micros week_start = (call.dialect == Dialect::flink ? 3 : 4) * day;
  const ExprPtr origin = make_int(length.unit == Duration::Unit::weeks ? week_start : 0);
  return by_unit(call, function, length, Type::timestamp(), {time, origin});
}

ExprPtr unified(const Call& call, std::string_view function) {
  const std::vector<ExprPtr> values = unify(call.syntax, call.arguments);
  return run(call, function, values[0]->type, values);
}

}  // namespace

ExprPtr make_time_shift(const Syntax& at, ExprPtr time, ExprPtr count, Duration unit, Dialect dialect) {
  const bool months = unit.unit == Duration::Unit::months;
  const bool elapsed = unit.unit == Duration::Unit::micros || dialect == Dialect::flink;
  const ExprPtr amount =
      make_call(at, "*", Type::integer(), {std::move(count), make_int(months ? unit.count : unit.elapsed())});
  const std::string_view function = months ? "add months" : elapsed ? "add micros" : "add local micros";
  return make_call(at, function, Type::timestamp(), {std::move(time), amount});
}

ExprPtr make_date(const Syntax& at, ExprPtr time) {
  return make_call(at, "date_format", Type::string(), {std::move(time), make_string("yyyy-MM-dd")});
}

namespace rules {

ExprPtr arithmetic(Call& call) {
  const char op = call.syntax.name == "mod" ? '%' : call.syntax.name[0];
  return make_arithmetic(call.syntax, op, call.arguments[0], call.arguments[1], call.dialect);
}

ExprPtr comparison(Call& call) {
  const bool with_null = is_untyped_null(*call.arguments[0]) || is_untyped_null(*call.arguments[1]);
  if (with_null) return make_literal({}, Type::boolean());
  return make_comparison(call.syntax, call.syntax.name, call.arguments[0], call.arguments[1]);
}

ExprPtr between(Call& call) {
  const auto& values = call.arguments;
  return test(call, "and",
              {make_comparison(call.syntax, ">=", values[0], values[1]),
               make_comparison(call.syntax, "<=", values[0], values[2])});
}

ExprPtr in_list(Call& call) {
  const auto& values = call.arguments;
  if (std::all_of(values.begin() + 1, values.end(), [](const ExprPtr& value) { return value->constant; })) {
    return test(call, "in", unify(call.syntax, values));
  }
  std::vector<ExprPtr> tests;
  for (std::size_t i = 1; i < values.size(); ++i)
    tests.push_back(make_comparison(call.syntax, "=", values[0], values[i]));
  return test(call, "or", std::move(tests));
}

ExprPtr is_distinct(Call& call) {
  const auto& values = call.arguments;
  const ExprPtr one_is_null =
      test(call, "<>", {test(call, "is null", {values[0]}), test(call, "is null", {values[1]})});
  return test(call, "coalesce", {make_comparison(call.syntax, "<>", values[0], values[1]), one_is_null});
}

ExprPtr searched_case(Call& call) {
  for (std::size_t i = 0; i + 1 < call.arguments.size(); i += 2)
    call.arguments[i] = as(call, i, Type::boolean());
  return make_case(call, call.arguments);
}

ExprPtr simple_case(Call& call) {
  std::vector<ExprPtr> branches(call.arguments.begin() + 1, call.arguments.end());
  for (std::size_t i = 0; i + 1 < branches.size(); i += 2) {
    branches[i] = make_comparison(place(call, i + 1), "=", call.arguments[0], branches[i]);
  }
  return make_case(call, std::move(branches));
}

ExprPtr nullif(Call& call) {
  const auto& values = call.arguments;
  return make_case(call,
                   {make_comparison(call.syntax, "=", values[0], values[1]), make_untyped_null(), values[0]});
}

ExprPtr coalesce(Call& call) { return unified(call, "coalesce"); }
ExprPtr extreme(Call& call) { return unified(call, call.syntax.name); }

ExprPtr cast(Call& call) {
  return make_cast(call.syntax, call.arguments[0], call.syntax.type, call.dialect, call.syntax.name);
}

ExprPtr same_type(Call& call) {
  const Type type = call.arguments[0]->type;
  const bool may_not_hold_one =
      call.syntax.name == "sign" && type.kind == TypeKind::decimal && type.precision == type.scale;
  if (!may_not_hold_one) return run(call, call.syntax.name, type, call.arguments);
  return run(call, "sign", Type::floating(), {as(call, 0, Type::floating())});
}

ExprPtr rounding(Call& call) {
  const std::int64_t asked =
      call.arguments.size() > 1 ? literal<std::int64_t>(call, 1, "the number of places") : 0;
  const int places = static_cast<int>(std::clamp<std::int64_t>(asked, -400, 400));
  Type type = call.arguments[0]->type;
  if (is_exact(type) && places >= type.scale) return call.arguments[0];
  if (type.kind == TypeKind::decimal) {
    const int scale = std::max(places, 0);
    type = Type::decimal(std::min(38, type.precision - type.scale + 1 + scale), scale);
  }
  const std::string& name = call.syntax.name;
  return run(call, name == "ceiling" ? "ceil" : name, type, {call.arguments[0], make_int(places)});
}

ExprPtr floor_or_ceil(Call& call) {
  if (call.arguments.size() == 2) {
    const ExprPtr time = as(call, 0, Type::timestamp());
    return round_time(call, call.syntax.name == "floor" ? "floor" : "ceil", time, unit(call, 1));
  }
  if (call.arguments[0]->type == Type::timestamp()) {
    throw ExprError(call.syntax.span, "rounding a timestamp needs a unit", "write floor(ts TO HOUR), say");
  }
  if (!is_number(call.arguments[0]->type)) call.arguments[0] = as(call, 0, Type::floating());
  return rounding(call);
}

ExprPtr like(Call& call) {
  if (literal<std::string>(call, 2, "the escape character").size() > 1) {
    throw ExprError(place(call, 2).span, "ESCAPE takes one ASCII character");
  }
  return test(call, "like", call.arguments);
}

ExprPtr overlay(Call& call) {
  auto& values = call.arguments;
  if (values.size() == 3) values.push_back(run(call, "char_length", Type::integer(), {values[1]}));
  return run(call, "overlay", Type::string(), values);
}

ExprPtr regexp_extract(Call& call) {
  const auto* regex = std::get_if<std::string>(&call.arguments[1]->literal);
  const auto* group = std::get_if<std::int64_t>(&call.arguments[2]->literal);
  if (regex != nullptr && group != nullptr &&
      (*group < 0 || *group > RE2(*regex).NumberOfCapturingGroups())) {
    throw ExprError(call.syntax.span, fmt::format("the regular expression has no group {}", *group),
                    "0 is the whole match, and 1 the first pair of parentheses");
  }
  return run(call, "regexp_extract", Type::string(), call.arguments);
}

ExprPtr json_value(Call& call) {
  const auto path = parse_json_path(literal<std::string>(call, 1, "the path"));
  if (!path || path->empty()) {
    throw ExprError(place(call, 1).span, "this is not a path to one JSON value",
                    "write it like '$.items[0].name'");
  }
  return run(call, "json_value", Type::string(), call.arguments);
}

ExprPtr extract(Call& call) {
  const std::string field = unit_name(literal<std::string>(call, 0, "the unit"));
  const auto take = [&](std::string_view function) {
    return run(call, function, Type::integer(), {call.arguments[1]});
  };
  if (field == "epoch" && call.dialect == Dialect::flink) return take("local epoch");
  if (field == "day") return take("dayofmonth");
  if (field == "dow") return take("dayofweek");
  if (field == "doy") return take("dayofyear");
  if (is_one_of(field,
                "year quarter month week hour minute second millisecond microsecond isodow isoyear epoch")) {
    return take(field);
  }
  throw ExprError(place(call, 0).span, fmt::format("can't extract '{}'", field),
                  "write YEAR, QUARTER, MONTH, WEEK, DAY, DOW, DOY, HOUR, MINUTE, SECOND or EPOCH");
}

ExprPtr timestampadd(Call& call) {
  return make_time_shift(call.syntax, call.arguments[2], call.arguments[1], unit(call, 0), call.dialect);
}

ExprPtr timestampdiff(Call& call) {
  const Duration length = unit(call, 0);
  const bool local_days = length.unit != Duration::Unit::micros && length.unit != Duration::Unit::months;
  return by_unit(call, local_days ? "diff local" : "diff", length, Type::integer(),
                 {call.arguments[1], call.arguments[2]});
}

ExprPtr date_trunc(Call& call) { return round_time(call, "floor", call.arguments[1], unit(call, 0)); }

ExprPtr date_format(Call& call) {
  const bool is_text = call.arguments[0]->type == Type::string();
  const ExprPtr time =
      is_text ? make_cast(call.syntax, call.arguments[0], Type::timestamp(), call.dialect, "try_cast")
              : as(call, 0, Type::timestamp());
  return run(call, "date_format", Type::string(), {time, pattern(call, 1, printed_pattern_letters)});
}

ExprPtr to_date(Call& call) {
  return make_date(call.syntax,
                   call.arguments[0]->type == Type::timestamp() ? call.arguments[0] : to_timestamp(call));
}

ExprPtr to_timestamp(Call& call) {
  const ExprPtr text = as(call, 0, Type::string());
  if (call.arguments.size() == 1)
    return make_cast(call.syntax, text, Type::timestamp(), call.dialect, "try_cast");
  return run(call, "to_timestamp", Type::timestamp(), {text, pattern(call, 1, parsed_pattern_letters)});
}

ExprPtr to_timestamp_ltz(Call& call) {
  if (call.arguments[0]->type == Type::string()) return to_timestamp(call);
  const std::int64_t digits = call.arguments.size() > 1 ? literal<std::int64_t>(call, 1, "the precision") : 3;
  if (digits != 0 && digits != 3 && digits != 6) {
    throw ExprError(place(call, 1).span,
                    "the precision must be 0 (seconds), 3 (milliseconds) or 6 (microseconds)");
  }
  const ExprPtr count =
      call.arguments[0]->type == Type::integer() ? call.arguments[0] : as(call, 0, Type::floating());
  ExprPtr time = run(call, "from epoch", Type::timestamp(),
                     {count, make_int(digits == 0   ? second
                                      : digits == 3 ? millisecond
                                                    : 1)});
  const bool keeps_micros = call.dialect == Dialect::weir || digits == 6 || count->type == Type::integer();
  return keeps_micros ? time : run(call, "cut fraction", Type::timestamp(), {time, make_int(3)});
}

ExprPtr unix_timestamp(Call& call) {
  if (call.arguments.empty())
    return run(call, "epoch", Type::integer(), {run(call, "now", Type::timestamp(), {})});
  const bool is_time = call.arguments[0]->type == Type::timestamp() && call.arguments.size() == 1;
  return run(call, "epoch", Type::integer(), {is_time ? call.arguments[0] : to_timestamp(call)});
}

ExprPtr from_unixtime(Call& call) {
  const ExprPtr seconds = make_cast(call.syntax, call.arguments[0], Type::integer());
  const ExprPtr time = run(call, "from epoch", Type::timestamp(), {seconds, make_int(second)});
  return run(call, "date_format", Type::string(), {time, pattern(call, 1, printed_pattern_letters)});
}

}  // namespace rules
}  // namespace weir
