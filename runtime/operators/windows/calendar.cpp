#include "runtime/operators/windows/calendar.hpp"

#include <algorithm>
#include <chrono>

namespace weir {
namespace {

/// 1970-01-05 was a Monday.
constexpr Micros first_monday = 4 * day;
/// The Gregorian calendar repeats after 400 years, which keeps std::chrono within its range of years.
constexpr std::int64_t cycle_months = 400 * 12;
constexpr std::int64_t cycle_days = 146'097;

std::int64_t floor_divide(std::int64_t a, std::int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

/// Months and local times both count from January 1970.
Micros start_of_month(std::int64_t month) {
  std::int64_t cycles = floor_divide(month, cycle_months);
  auto in_cycle = std::chrono::year{1970} / 1 + std::chrono::months{month - cycles * cycle_months};
  return (cycles * cycle_days + std::chrono::sys_days{in_cycle / 1}.time_since_epoch().count()) * day;
}

std::int64_t month_at(Micros local) {
  std::int64_t days = floor_divide(local, day);
  std::int64_t cycles = floor_divide(days, cycle_days);
  std::chrono::year_month_day date{std::chrono::sys_days{std::chrono::days{days - cycles * cycle_days}}};
  return cycles * cycle_months + (static_cast<int>(date.year()) - 1970) * 12 +
         static_cast<unsigned>(date.month()) - 1;
}

}  // namespace

Calendar::Calendar(Duration period, Micros offset, Zone zone)
    : zone_(std::move(zone)),
      period_(period.elapsed()),
      months_(period.unit == Duration::Unit::months ? period.count : 0),
      origin_(period.unit == Duration::Unit::weeks ? offset + first_monday : offset) {}

Calendar Calendar::divided(Duration step) const {
  Calendar steps(step, 0, zone_);
  steps.origin_ = origin_;
  return steps;
}

std::int64_t Calendar::period_at(Micros local) const {
  return months_ != 0 ? floor_divide(month_at(local - origin_), months_)
                      : floor_divide(local - origin_, period_);
}

Micros Calendar::local_start(std::int64_t period) const {
  return origin_ + (months_ != 0 ? start_of_month(period * months_) : period * period_);
}

std::int64_t Calendar::period_holding(Micros instant) const {
  std::int64_t period = period_at(zone_.to_local(instant));
  while (start(period) > instant) --period;
  while (start(period + 1) <= instant) ++period;
  return period;
}

Micros Calendar::floor(Micros instant) const {
  if (!follows_every_hour()) return start(period_holding(instant));
  while (true) {
    Zone::Span span = zone_.span_at(instant);
    Micros boundary = local_start(period_at(instant + span.offset)) - span.offset;
    if (boundary >= span.from) return boundary;
    instant = span.from - 1;
  }
}

Micros Calendar::next(Micros instant) const {
  if (!follows_every_hour()) return start(period_holding(instant) + 1);
  while (true) {
    Zone::Span span = zone_.span_at(instant + 1);
    Micros boundary = local_start(period_at(instant + span.offset) + 1) - span.offset;
    if (boundary < span.until) return boundary;
    instant = span.until - 1;
  }
}

Micros Calendar::add(Micros start, Duration length) const {
  Micros local = zone_.to_local(start);
  if (!follows_every_hour()) {
    local = local_start(period_holding(start));
  } else if (zone_.to_instant(local) < start) {
    // The clock has gone back, and has yet to pass the last boundary that it showed before.
    local = std::max(local, zone_.to_local(floor(zone_.span_at(start).from - 1)));
  }

  if (length.unit != Duration::Unit::months) {
    local += length.elapsed();
  } else if (months_ != 0) {
    local = origin_ + start_of_month(month_at(local - origin_) + length.count);
  } else {
    std::int64_t month = month_at(local);
    Micros into_month = local - start_of_month(month);
    Micros month_end = start_of_month(month + length.count + 1);
    local = start_of_month(month + length.count) + into_month;
    // A day that the month lacks means its last, unless that would put one day's starts out of order.
    if (local >= month_end) local = period_ % day == 0 ? month_end - day + into_month % day : month_end;
  }

  Micros end = zone_.to_instant(local);
  bool skipped = zone_.to_local(end) != local;
  return skipped && follows_every_hour() ? zone_.span_at(end).from : end;
}

}  // namespace weir
