// The vocabulary that plans and the runtime share: time, schemas and failures.
#pragma once

#include <cstdint>
#include <limits>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "weir/value.hpp"

namespace weir {

/// The watermark before any row.
inline constexpr Micros start_of_time = std::numeric_limits<Micros>::min();
/// The watermark of an input that has ended, with or without event time.
inline constexpr Micros end_of_time = std::numeric_limits<Micros>::max();

inline constexpr Micros millisecond = 1000;
inline constexpr Micros second = 1000 * millisecond;
inline constexpr Micros minute = 60 * second;
inline constexpr Micros hour = 60 * minute;
inline constexpr Micros day = 24 * hour;

/// A length as the user wrote it. Windows take days and months from the calendar.
struct Duration {
  enum class Unit : std::uint8_t { micros, days, weeks, months };
  Unit unit = Unit::micros;
  std::int64_t count = 0;

  /// With days of 24 hours and months of 30 days.
  Micros elapsed() const;
  bool operator==(const Duration&) const = default;
};

struct Schema {
  std::vector<Field> fields;
  /// Rows carry an event time beside their columns.
  bool has_event_time = false;
  /// Rows carry a Change beside their columns. It is printed as `_op`, but is not one of `fields`.
  bool updating = false;
  bool operator==(const Schema&) const = default;
};

/// "insert", "update_before", "update_after" or "delete".
std::string_view name_of(Change change);

inline bool retracts(Change change) { return change == Change::update_before || change == Change::remove; }

/// Something went wrong while a job ran. The message is for the user, and the actor adds the step's name.
class Failure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace weir
