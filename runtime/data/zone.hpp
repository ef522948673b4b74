// A job's time zone. The machine's own zone never matters.
#pragma once

#include <memory>
#include <string>

#include "dsl/types.hpp"

namespace weir {

/// Cheap to copy. Each copy remembers its last look-up, so give each thread its own.
class Zone {
 public:
  /// An IANA name or "+08:00". Throws Failure for any other.
  explicit Zone(const std::string& name = "UTC");

  /// The instants [from, until) over which local time is `offset` ahead of UTC.
  struct Span {
    Micros from = 0;
    Micros until = 0;
    Micros offset = 0;
  };
  const Span& span_at(Micros instant) const {
    if (instant < span_.from || instant >= span_.until) look_up(instant);
    return span_;
  }

  /// Local times count microseconds from 1970-01-01 00:00 on the local clock.
  Micros to_local(Micros instant) const { return instant + span_at(instant).offset; }
  /// A local time that occurs twice means the first; a skipped one moves forward by the jump.
  Micros to_instant(Micros local) const;

 private:
  struct Rules;
  void look_up(Micros instant) const;

  std::shared_ptr<const Rules> rules_;
  mutable Span span_;
};

}  // namespace weir
