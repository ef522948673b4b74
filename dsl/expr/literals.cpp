#include "dsl/expr/literals.hpp"

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "dsl/suggest.hpp"
#include "dsl/words.hpp"

namespace weir {
namespace {

using Unit = Duration::Unit;

/// Ten thousand years, so that no interval overflows an instant.
constexpr Micros longest_interval = 3'660'000 * day;

template <class T>
bool read_whole(std::string_view text, T& value) {
  const auto read = std::from_chars(text.data(), text.data() + text.size(), value);
  return read.ec == std::errc{} && read.ptr == text.data() + text.size();
}

std::string expect_unit(Tokens& tokens) {
  std::string unit = unit_name(tokens.peek().key);
  if (!length_of_unit(unit)) tokens.fail_expecting("a unit such as SECOND, MINUTE, HOUR or DAY");
  tokens.next();
  if (tokens.accept("(")) {
    do {
      tokens.expect_count("a precision", 0, 10);
    } while (tokens.accept(","));
    tokens.expect(")");
  }
  return unit;
}

/// The fields of an interval from `first` to `last`. Empty if SQL has no such range.
std::vector<Duration> fields_between(const std::string& first, const std::string& last) {
  if (first == last) return {*length_of_unit(first)};
  if (first == "year" && last == "month") return {*length_of_unit(first), *length_of_unit(last)};
  std::vector<Duration> fields;
  for (const std::string_view unit : {"day", "hour", "minute", "second"}) {
    if (unit == first || !fields.empty()) fields.push_back({Unit::micros, length_of_unit(unit)->elapsed()});
    if (unit == last) return fields;
  }
  return {};
}

std::optional<Duration> read_fields(std::string_view text, const std::vector<Duration>& fields) {
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  Duration total{fields.front().unit, 0};
  for (const Duration& field : fields) {
    const bool is_last = &field == &fields.back();
    const std::size_t end = std::min(text.find_first_of(is_last ? "." : " :-"), text.size());
    std::int64_t count = 0;
    if (!read_whole(text.substr(0, end), count) || count < 0) return std::nullopt;
    if (count > longest_interval / field.elapsed()) return std::nullopt;
    total.count += count * field.count;
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  if (!text.empty()) {
    if (fields.back() != Duration{Unit::micros, second}) return std::nullopt;
    std::uint32_t micros = 0;
    if (!read_whole((std::string(text) + "00000").substr(0, 6), micros)) return std::nullopt;
    total.count += micros;
  }
  if (negative) total.count = -total.count;
  return total;
}

}  // namespace

void read_number(const Token& token, std::string_view sign, Syntax& literal) {
  const std::string text = std::string(sign) + token.text;
  if (std::int64_t whole = 0; read_whole(text, whole)) {
    literal.value = whole;
    literal.type = Type::integer();
    return;
  }
  if (text.find_first_of("eE") != std::string::npos) {
    double real = 0;
    if (!read_whole(text, real)) throw ExprError(token.span, "this number is out of a float's range");
    literal.value = real;
    literal.type = Type::floating();
    return;
  }
  const std::size_t point = text.find('.');
  const int scale = point == std::string::npos ? 0 : static_cast<int>(text.size() - point - 1);
  Int128 unscaled = 0;
  int digits = 0;
  for (const char c : token.text) {
    if (c == '.' || (c == '0' && unscaled == 0)) continue;
    if (++digits > 38) break;
    unscaled = unscaled * 10 + (c - '0');
  }
  if (std::max(digits, scale) > 38) {
    throw ExprError(token.span, "a decimal has at most 38 digits", "add an exponent such as e0 for a float");
  }
  literal.value = Decimal{sign.empty() ? unscaled : -unscaled, scale};
  literal.type = Type::decimal(std::max({digits, scale, 1}), scale);
}

std::string unit_name(std::string_view word) {
  std::string unit = lower_case(word);
  if (unit.starts_with("sql_tsi_")) unit.erase(0, 8);
  if (unit.ends_with('s')) unit.pop_back();
  return unit;
}

std::optional<Duration> length_of_unit(std::string_view unit) {
  static constexpr std::array<std::pair<std::string_view, Duration>, 10> units{{
      {"microsecond", {Unit::micros, 1}},
      {"millisecond", {Unit::micros, millisecond}},
      {"second", {Unit::micros, second}},
      {"minute", {Unit::micros, minute}},
      {"hour", {Unit::micros, hour}},
      {"day", {Unit::days, 1}},
      {"week", {Unit::weeks, 1}},
      {"month", {Unit::months, 1}},
      {"quarter", {Unit::months, 3}},
      {"year", {Unit::months, 12}},
  }};
  for (const auto& [name, length] : units) {
    if (name == unit) return length;
  }
  return std::nullopt;
}

Duration parse_interval(Tokens& tokens) {
  const Token& amount = tokens.next();
  std::string text = amount.text;
  absl::StripAsciiWhitespace(&text);
  const std::size_t space = text.rfind(' ');
  std::string first = space == std::string::npos ? "" : unit_name(text.substr(space + 1));
  if (length_of_unit(first)) {
    text.resize(space);
  } else {
    first = expect_unit(tokens);
  }
  const std::vector<Duration> fields =
      fields_between(first, tokens.accept("to") ? expect_unit(tokens) : first);
  const auto interval = fields.empty() ? std::nullopt : read_fields(text, fields);
  if (!interval) {
    throw ExprError(tokens.span_from(amount.span.offset), "this is not an interval, or is over 10,000 years",
                    "write it like INTERVAL '5' MINUTE or INTERVAL '1:30' HOUR TO MINUTE");
  }
  return *interval;
}

TypeName parse_type_name(Tokens& tokens) {
  if (tokens.peek().kind != Token::Kind::word) tokens.fail_expecting("a type");
  const Token& token = tokens.next();
  TypeName name{token.key};
  if (is_one_of(name.word, "bool boolean")) {
    name.type = Type::boolean();
  } else if (is_one_of(name.word, "int integer bigint smallint tinyint")) {
    name.type = Type::integer();
  } else if (is_one_of(name.word, "float double real")) {
    name.type = Type::floating();
    tokens.accept("precision");
  } else if (is_one_of(name.word, "decimal numeric dec")) {
    name.type = Type::decimal(10, 0);
    if (tokens.accept("(")) {
      const int precision = tokens.expect_count("a decimal's precision", 1, 38);
      name.type =
          Type::decimal(precision, tokens.accept(",") ? tokens.expect_count("its scale", 0, precision) : 0);
      tokens.expect(")");
    }
  } else if (is_one_of(name.word, "string text varchar char timestamp timestamp_ltz")) {
    const bool is_time = name.word.starts_with("timestamp");
    name.type = is_time ? Type::timestamp() : Type::string();
    if (tokens.accept("(")) {
      name.length = is_time ? tokens.expect_count("a timestamp's precision", 0, 9)
                            : tokens.expect_count("a string's length", 1, std::numeric_limits<int>::max());
      tokens.expect(")");
    }
    if (is_time && (tokens.accept("with", "local") || tokens.accept("without"))) {
      tokens.expect("time");
      tokens.expect("zone");
    }
  } else {
    const std::vector<std::string> known{"bool", "int", "float", "decimal", "string", "timestamp"};
    std::string hint = did_you_mean(token.text, known);
    if (hint.empty()) hint = "the types are bool, int, float, decimal(p,s), string and timestamp";
    throw ExprError(token.span, fmt::format("unknown type '{}'", token.text), hint);
  }
  return name;
}

}  // namespace weir
