#include "runtime/data/zone.hpp"

#include <absl/time/time.h>
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

namespace weir {
namespace {

/// Seconds east of UTC in "+08:00", "+0800" or "+08".
std::optional<int> fixed_offset(std::string digits) {
  if (digits.empty() || (digits[0] != '+' && digits[0] != '-')) return std::nullopt;
  int sign = digits[0] == '-' ? -1 : 1;
  digits.erase(0, 1);
  if (digits.size() == 5 && digits[2] == ':') digits.erase(2, 1);
  if (digits.size() == 2) digits += "00";
  if (digits.size() != 4 || digits.find_first_not_of("0123456789") != std::string::npos) return std::nullopt;
  int hours = std::stoi(digits.substr(0, 2));
  int minutes = std::stoi(digits.substr(2));
  if (hours > 23 || minutes > 59) return std::nullopt;
  return sign * (hours * 3600 + minutes * 60);
}

absl::TimeZone load(const std::string& name) {
  if (auto offset = fixed_offset(name)) return absl::FixedTimeZone(*offset);
  // Abseil would also take "localtime" and file paths, which depend on the machine.
  bool portable =
      !name.empty() && name != "localtime" && name[0] != '/' && name.find_first_of(".:") == std::string::npos;
  absl::TimeZone zone;
  if (!portable || !absl::LoadTimeZone(name, &zone)) {
    throw Failure(fmt::format("unknown time zone \"{}\"", name));
  }
  return zone;
}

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
  if (found == loaded.end()) found = loaded.emplace(name, std::make_shared<Rules>(load(name))).first;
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
