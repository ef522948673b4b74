// The parts of an expression that hold no other expression: numbers, intervals, units and type names.
#pragma once

#include <optional>

#include "dsl/expr/tokens.hpp"

namespace weir {

/// An int if it fits; with a point or more digits a decimal; with an exponent a float.
void read_number(const Token& token, std::string_view sign, Syntax& literal);

/// What follows INTERVAL: '5' MINUTE, '1' DAY(9), '1:30' HOUR TO MINUTE, 5 MINUTES or '5 minutes'.
Duration parse_interval(Tokens& tokens);

/// "MINUTES" and "SQL_TSI_MINUTE" are "minute".
std::string unit_name(std::string_view word);

/// One of the unit, from "microsecond" to "year".
std::optional<Duration> length_of_unit(std::string_view unit);

struct TypeName {
  /// In lower case.
  std::string word;
  Type type;
  /// The n of VARCHAR(n), CHAR(n) or TIMESTAMP(n).
  std::optional<int> length;
};

TypeName parse_type_name(Tokens& tokens);

}  // namespace weir
