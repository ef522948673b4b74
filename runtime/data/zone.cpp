#include "runtime/data/zone.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <vector>

#include "dsl/time_zone.hpp"

namespace weir {
namespace {

/// The Gregorian calendar, weekdays included, repeats after 400 years.
constexpr Micros calendar_cycle = 146'097 * day;
/// 2038-01-01. A zone's last rule is in force for ever, so one cycle from here stands for all later ones.
constexpr Micros cycle_start = 24'837 * day;

}  // namespace

struct Zone::Rules {
  /// Ascending, touching, and together all of time; but see `repeats`.
  std::vector<Span> spans;
  /// Clocks go on changing, so `spans` is true only up to the end of the cycle after `cycle_start`.
  bool repeats = false;

  explicit Rules(const absl::TimeZone& zone) {
    auto offset_at = [&](absl::Time time) { return zone.At(time).offset * second; };
    absl::Time time = absl::FromUnixSeconds(start_of_time / second);
    spans.push_back({start_of_time, end_of_time, offset_at(time)});
    for (absl::TimeZone::CivilTransition change; zone.NextTransition(time, &change);) {
      time = zone.At(change.to).trans;
      if (offset_at(time) == spans.back().offset) continue;
      spans.back().until = absl::ToUnixMicros(time);
      spans.push_back({spans.back().until, end_of_time, offset_at(time)});
    }
    repeats = spans.back().from > cycle_start + calendar_cycle / 2;
  }
};

Zone::Zone(const std::string& name) {
  static std::mutex mutex;
  static std::map<std::string, std::shared_ptr<const Rules>> loaded;
  std::lock_guard lock(mutex);
  auto found = loaded.find(name);
  if (found == loaded.end())
    found = loaded.emplace(name, std::make_shared<Rules>(load_time_zone(name))).first;
  rules_ = found->second;
  span_ = rules_->spans[0];
}

void Zone::look_up(Micros instant) const {
  const std::vector<Span>& spans = rules_->spans;
  Micros shift = 0;
  if (rules_->repeats && instant >= spans.back().from) {
    shift = ((instant - spans.back().from) / calendar_cycle + 1) * calendar_cycle;
  }
  auto after = std::upper_bound(spans.begin(), spans.end(), instant - shift,
                                [](Micros time, const Span& span) { return time < span.from; });
  span_ = *(after - 1);
  span_.from += shift;
  if (__builtin_add_overflow(span_.until, shift, &span_.until)) span_.until = end_of_time;
}

Micros Zone::to_instant(Micros local) const {
  // No offset exceeds a day, so a reading two days inside its span can have no other.
  Micros guess = local - span_.offset;
  if (guess - 2 * day >= span_.from && guess < span_.until) return guess;

  Span span = span_at(local - day);
  while (local - span.offset >= span.until) {
    const Span& next = span_at(span.until);
    if (local - next.offset < next.from) break;  // Skipped: the earlier offset moves it forward by the jump.
    span = next;
  }
  return local - span.offset;
}

}  // namespace weir
