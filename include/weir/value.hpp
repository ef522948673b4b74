// The types of a job's columns, and one value of any of them.
#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

namespace weir {

__extension__ using Int128 = __int128;

/// Microseconds: an elapsed time, or an instant counted from 1970-01-01T00:00:00Z.
using Micros = std::int64_t;

enum class TypeKind : std::uint8_t {
  boolean,
  integer,
  floating,
  decimal,
  string,
  timestamp,
  /// The fields that a source's "*" carries along, as the members of a JSON object without its braces.
  rest,
};

struct Type {
  TypeKind kind = TypeKind::integer;
  std::uint8_t precision = 0;  ///< Decimals only: 1 to 38.
  std::uint8_t scale = 0;      ///< Decimals only.

  static constexpr Type boolean() { return {TypeKind::boolean}; }
  static constexpr Type integer() { return {TypeKind::integer}; }
  static constexpr Type floating() { return {TypeKind::floating}; }
  static constexpr Type string() { return {TypeKind::string}; }
  static constexpr Type timestamp() { return {TypeKind::timestamp}; }
  static constexpr Type decimal(int precision, int scale) {
    return {TypeKind::decimal, static_cast<std::uint8_t>(precision), static_cast<std::uint8_t>(scale)};
  }
  bool operator==(const Type&) const = default;
};

/// The spelling used in job files, such as "decimal(10,2)".
std::string to_string(Type type);

/// The number unscaled / 10^scale.
struct Decimal {
  Int128 unscaled = 0;
  int scale = 0;
  bool operator==(const Decimal&) const = default;
};

struct Timestamp {
  Micros micros = 0;
  auto operator<=>(const Timestamp&) const = default;
};

/// std::monostate is NULL.
using Value = std::variant<std::monostate, bool, std::int64_t, double, Decimal, std::string, Timestamp>;
using Row = std::vector<Value>;

struct Field {
  std::string name;
  Type type;
  bool operator==(const Field&) const = default;
};

/// What a row of an updating stream does. A retraction repeats the row that it takes back.
enum class Change : std::uint8_t { insert, update_before, update_after, remove };

}  // namespace weir
