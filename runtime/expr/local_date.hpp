// The calendar fields of a local time, in the proleptic Gregorian calendar.
#pragma once

#include <chrono>

#include "dsl/types.hpp"

namespace weir::expr {

/// Rounds down; `unit` is positive.
constexpr std::int64_t whole_units(std::int64_t value, std::int64_t unit) {
  return value / unit - (value % unit < 0 ? 1 : 0);
}
constexpr std::int64_t within_unit(std::int64_t value, std::int64_t unit) {
  return value % unit + (value % unit < 0 ? unit : 0);
}

struct LocalDate {
  /// `days` count from 1970-01-01.
  explicit LocalDate(std::int64_t since_1970) : days(since_1970) {
    const std::chrono::year_month_day date{std::chrono::sys_days(std::chrono::days(days))};
    year = static_cast<int>(date.year());
    month = static_cast<unsigned>(date.month());
    day_of_month = static_cast<unsigned>(date.day());
  }
  static LocalDate of(Micros local) { return LocalDate(whole_units(local, day)); }

  /// The first day of a month that is counted from January of the year 0.
  static std::int64_t start_of_month(std::int64_t months) {
    const std::chrono::year year(static_cast<int>(whole_units(months, 12)));
    const std::chrono::month month(static_cast<unsigned>(within_unit(months, 12) + 1));
    return std::chrono::sys_days(year / month / 1).time_since_epoch().count();
  }

  std::int64_t months() const { return year * 12 + month - 1; }
  std::int64_t day_of_year() const { return days - start_of_month(year * 12) + 1; }
  std::int64_t days_since_sunday() const { return within_unit(days + 4, 7); }
  std::int64_t days_since_monday() const { return within_unit(days + 3, 7); }
  /// ISO 8601 gives a week to the year of its Thursday; Java's patterns, in English, to that of its Saturday.
  LocalDate iso_week_anchor() const { return LocalDate(days - days_since_monday() + 3); }
  LocalDate english_week_anchor() const { return LocalDate(days - days_since_sunday() + 6); }
  std::int64_t week_of_anchor() const { return (day_of_year() + 6) / 7; }

  std::int64_t days;
  std::int64_t year;
  std::int64_t month;
  std::int64_t day_of_month;
};

}  // namespace weir::expr
