// Boundaries one period apart on the job's local clock, counted from 1970-01-01 00:00 plus an offset.
//
// Days, weeks (from Monday) and months are calendar units. With a period of up to an hour, a boundary that
// the clock shows twice counts twice, and one that it skips doesn't count. With a longer period, each
// counts once, at the instant that Zone::to_instant gives it.
#pragma once

#include "dsl/types.hpp"
#include "runtime/data/zone.hpp"

namespace weir {

/// Instants must be real ones, not start_of_time or end_of_time. Not thread-safe, like its Zone.
class Calendar {
 public:
  Calendar(Duration period, Micros offset, Zone zone);

  /// Boundaries `step` apart, counted from the same origin.
  Calendar divided(Duration step) const;

  /// The last boundary at or before `instant`.
  Micros floor(Micros instant) const;
  /// The first boundary after `instant`.
  Micros next(Micros instant) const;

  /// The boundary `start` plus `length` on the local clock. A later start never gives an earlier result.
  Micros add(Micros start, Duration length) const;

 private:
  bool follows_every_hour() const { return months_ == 0 && period_ <= hour; }
  /// Periods are numbered on the local clock.
  std::int64_t period_at(Micros local) const;
  Micros local_start(std::int64_t period) const;
  Micros start(std::int64_t period) const { return zone_.to_instant(local_start(period)); }
  std::int64_t period_holding(Micros instant) const;

  Zone zone_;
  Micros period_ = 0;
  std::int64_t months_ = 0;
  Micros origin_ = 0;
};

}  // namespace weir
