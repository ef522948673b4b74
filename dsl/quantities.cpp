#include "dsl/quantities.hpp"

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "dsl/limits.hpp"
#include "dsl/words.hpp"

namespace weir {
namespace {

constexpr Micros week = 7 * day;
constexpr Micros month = 30 * day;

struct Unit {
  std::string_view names;
  std::int64_t size;
};

/// Ascending. The first name is the one that is printed.
constexpr Unit time_units[] = {
    {"us µs microsecond microseconds", 1},
    {"ms millisecond milliseconds", millisecond},
    {"s sec secs second seconds", second},
    {"m min mins minute minutes", minute},
    {"h hr hrs hour hours", hour},
    {"d day days", day},
    {"w week weeks", week},
    {"mo month months", month},
    {"y year years", 12 * month},
};

constexpr Unit size_units[] = {
    {"b byte bytes", 1},       {"kb", 1'000},         {"mb", 1'000'000},     {"gb", 1'000'000'000},
    {"tb", 1'000'000'000'000}, {"kib ki", 1LL << 10}, {"mib mi", 1LL << 20}, {"gib gi", 1LL << 30},
    {"tib ti", 1LL << 40},
};

/// A number and the unit after it.
struct Term {
  /// In billionths.
  Int128 amount = 0;
  std::string_view unit;

  static constexpr std::int64_t one = 1'000'000'000;
};

/// Takes one term from the front of `text`.
std::optional<Term> next_term(std::string_view& text) {
  auto take = [&](auto wanted) {
    std::string_view taken =
        text.substr(0, std::find_if_not(text.begin(), text.end(), wanted) - text.begin());
    text.remove_prefix(taken.size());
    return taken;
  };
  auto space = [](char c) { return c == ' ' || c == '\t'; };
  take(space);
  Term term;
  std::string_view whole = take(absl::ascii_isdigit);
  if (whole.empty()) return std::nullopt;
  // Saturates well above every limit, and well below overflow.
  for (char digit : whole) term.amount = std::min(term.amount * 10 + (digit - '0'), Int128{1} << 56);
  term.amount *= Term::one;
  if (text.starts_with('.')) {
    text.remove_prefix(1);
    std::int64_t place = Term::one;
    for (char digit : take(absl::ascii_isdigit)) term.amount += Int128{place /= 10} * (digit - '0');
  }
  take(space);
  term.unit = take([&](char c) { return !absl::ascii_isdigit(c) && !space(c); });
  take(space);
  return term;
}

const Unit* find_unit(std::span<const Unit> units, std::string_view name) {
  const std::string lower = lower_case(name);
  auto found = std::find_if(units.begin(), units.end(),
                            [&](const Unit& unit) { return is_one_of(lower, unit.names); });
  return found == units.end() ? nullptr : &*found;
}

Int128 scaled(const Term& term, const Unit& unit) {
  return term.amount / Term::one * unit.size + term.amount % Term::one * unit.size / Term::one;
}

}  // namespace

Duration parse_duration(std::string_view text) {
  const std::string examples =
      R"(write it like "500ms", "30s", "5m", "1h30m", "1d", "1w", "1mo" or "5 minutes")";
  const BadValue unreadable(fmt::format("'{}' is not a duration", text), examples);
  if (text == "0") return {};
  std::string_view rest = text;
  const int sign = rest.starts_with('-') ? -1 : 1;
  if (sign < 0) rest.remove_prefix(1);

  Int128 total = 0;
  std::int64_t smallest = 0;
  std::int64_t largest = 0;
  do {
    auto term = next_term(rest);
    if (!term) throw BadValue(unreadable);
    if (term->unit.empty()) throw BadValue(fmt::format("the duration '{}' needs a unit", text), examples);
    if (term->unit == "M") {
      throw BadValue(fmt::format("'{}' could mean minutes or months", text),
                     R"(write "m" for minutes, "mo" for months)");
    }
    const Unit* unit = find_unit(time_units, term->unit);
    if (!unit || (smallest != 0 && unit->size >= smallest)) throw BadValue(unreadable);
    smallest = unit->size;
    largest = std::max(largest, smallest);
    total += scaled(*term, *unit);
  } while (!rest.empty());

  if (total > Int128{limits::duration_years} * (largest >= month ? 12 * month : 366 * day)) {
    throw BadValue(fmt::format("a duration may be at most {} years", limits::duration_years));
  }
  const Micros micros = sign * static_cast<Micros>(total);
  if (largest >= month) {
    if (smallest < month || micros % month != 0) {
      throw BadValue(fmt::format("'{}' has no fixed length, since months differ", text),
                     "use whole months, or days");
    }
    return {Duration::Unit::months, micros / month};
  }
  if (smallest == week && micros % week == 0) return {Duration::Unit::weeks, micros / week};
  if (smallest >= day && micros % day == 0) return {Duration::Unit::days, micros / day};
  return {Duration::Unit::micros, micros};
}

namespace {

std::string in_units_up_to(Micros largest, Micros elapsed) {
  if (elapsed == 0) return "0s";
  std::string text = elapsed < 0 ? "-" : "";
  Micros left = std::abs(elapsed);
  for (auto unit = std::rbegin(time_units); unit != std::rend(time_units); ++unit) {
    if (unit->size > largest || left < unit->size) continue;
    text += fmt::format("{}{}", left / unit->size, unit->names.substr(0, unit->names.find(' ')));
    left %= unit->size;
  }
  return text;
}

}  // namespace

std::string to_string(Duration duration) {
  switch (duration.unit) {
    case Duration::Unit::days: return fmt::format("{}d", duration.count);
    case Duration::Unit::weeks: return fmt::format("{}w", duration.count);
    case Duration::Unit::months: return fmt::format("{}mo", duration.count);
    case Duration::Unit::micros: break;
  }
  return in_units_up_to(hour, duration.count);
}

std::string duration_text(Micros elapsed) { return in_units_up_to(day, elapsed); }

std::int64_t parse_size(std::string_view text) {
  std::string_view rest = text;
  auto term = next_term(rest);
  const Unit* unit = term ? find_unit(size_units, term->unit.empty() ? "b" : term->unit) : nullptr;
  if (!unit || !rest.empty() || scaled(*term, *unit) >= Int128{1} << 56) {
    throw BadValue(fmt::format("'{}' is not a size", text), R"(write it like "500MB" or "2GiB")");
  }
  return static_cast<std::int64_t>(scaled(*term, *unit));
}

}  // namespace weir
