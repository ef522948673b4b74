#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <optional>

#include "runtime/formats/calendar.hpp"
#include "runtime/formats/parse_value.hpp"
#include "runtime/formats/text.hpp"
#include "runtime/formats/tiles.hpp"

namespace weir {
namespace {

using Form = TimeParser::Form;

constexpr std::array<std::string_view, 12> month_names{"january",   "february", "march",    "april",
                                                       "may",       "june",     "july",     "august",
                                                       "september", "october",  "november", "december"};
constexpr std::array<std::string_view, 7> weekday_names{"monday", "tuesday",  "wednesday", "thursday",
                                                        "friday", "saturday", "sunday"};

/// Reads the parts of a date and time from the front of some text. Each step says whether it matched.
class TimeReader {
 public:
  explicit TimeReader(std::string_view text) : at_(text.data()), end_(at_ + text.size()) {}

  bool iso() {
    const char* start = at_;
    if (!number(year_, 4, 4)) return date_with_month_name(start) && time_of_day();
    if (char mark = peek(); mark == '-' || mark == '/' || mark == '.') {
      if (!(take(mark) && number(month_, 1, 2) && take(mark) && number(day_, 1, 2))) return false;
    } else if (!(number(month_, 2, 2) && number(day_, 2, 2) && word("t") && compact_clock())) {
      return false;
    } else {
      return at_ == end_ || offset();
    }
    return time_of_day();
  }

  /// `steps` has a letter for each directive, and a backslash before each literal character.
  bool follow(std::string_view steps) {
    for (const char *step = steps.data(), *last = step + steps.size(); step != last; ++step) {
      if (!(*step == '\\' ? take(*++step) : directive(*step))) return false;
    }
    return true;
  }

  bool at_end() const { return at_ == end_; }

  Misread instant(const Zone& zone, Micros& instant) const {
    unsigned hours = hour_;
    if (afternoon_) {
      if (hours < 1 || hours > 12) return Misread::no_such_time;
      hours = hours % 12 + (*afternoon_ ? 12 : 0);
    }
    // 24:00 is the end of a day, and a leap second runs into the next minute.
    bool on_the_clock = minute_ < 60 && (second_ < 60 || (second_ == 60 && minute_ % 15 == 14)) &&
                        (hours < 24 || (hours == 24 && minute_ + second_ + micros_ == 0));
    bool in_the_year = day_of_year_ - 1 < (calendar::is_leap(year_) ? 366U : 365U);
    if (!on_the_clock || !in_the_year || !calendar::is_date(year_, month_, day_))
      return Misread::no_such_time;
    Micros local = calendar::midnight(year_, month_, day_) + (day_of_year_ - 1) * day + hours * hour +
                   minute_ * minute + second_ * second + micros_;
    instant = offset_ ? local - *offset_ : zone.to_instant(local);
    return Misread::none;
  }

 private:
  /// Such a date has one reading, whichever part comes first.
  bool date_with_month_name(const char* start) {
    for (std::string_view steps : {"d b Y", "d\\-b\\-Y", "b d Y", "b d\\, Y", "a\\, d b Y"}) {
      at_ = start;
      if (follow(steps)) return true;
    }
    return false;
  }

  bool time_of_day() {
    if (at_ == end_) return true;
    if (!(word("t") || spaces()) || !number(hour_, 1, 2) || !take(':') || !number(minute_, 2, 2))
      return false;
    if (take(':') && !(number(second_, 2, 2) && optional_fraction())) return false;
    spaces();
    if (half_of_day()) spaces();
    return at_ == end_ || offset();
  }

  bool directive(char letter) {
    unsigned unused = 0;
    switch (letter) {
      case 'Y': return number(year_, 4, 4);
      case 'y':
        if (!number(year_, 2, 2)) return false;
        year_ += year_ < 69 ? 2000 : 1900;
        return true;
      case 'm': return number(month_, 1, 2);
      case 'd': return number(day_, 1, 2);
      case 'j': return number(day_of_year_, 1, 3);
      case 'H': return number(hour_, 1, 2);
      case 'M': return number(minute_, 1, 2);
      case 'S': return number(second_, 1, 2);
      case 's': return number(second_, 1, 2) && optional_fraction();
      case 'f': return fraction();
      case 'p': return half_of_day();
      case 'b': return name(month_names, month_);
      case 'a': return name(weekday_names, unused);
      case 'z': return offset();
      case 'e': spaces(); return true;
      default: return spaces();
    }
  }

  char peek() const { return at_ == end_ ? '\0' : *at_; }

  bool take(char c) {
    if (at_ == end_ || *at_ != c) return false;
    ++at_;
    return true;
  }

  bool spaces() {
    const char* start = at_;
    while (take(' ')) {
    }
    return at_ != start;
  }

  /// `letters` is in lower case; the text may be in either.
  bool word(std::string_view letters) {
    if (end_ - at_ < std::ssize(letters)) return false;
    if (!std::equal(letters.begin(), letters.end(), at_, [](char a, char b) { return a == (b | 0x20); })) {
      return false;
    }
    at_ += letters.size();
    return true;
  }

  bool number(unsigned& value, int least, int most) {
    unsigned sum = 0;
    int count = 0;
    for (; count < most && is_digit(peek()); ++count) sum = sum * 10 + static_cast<unsigned>(*at_++ - '0');
    value = sum;
    return count >= least;
  }

  template <std::size_t count>
  bool name(const std::array<std::string_view, count>& names, unsigned& number) {
    for (number = 1; number <= count; ++number) {
      if (!word(names[number - 1].substr(0, 3))) continue;
      word(names[number - 1].substr(3));
      return true;
    }
    return false;
  }

  bool fraction() {
    const char* start = at_;
    if (!number(micros_, 1, 6)) return false;
    for (auto places = at_ - start; places < 6; ++places) micros_ *= 10;
    while (is_digit(peek())) ++at_;
    return true;
  }

  bool optional_fraction() { return !(take('.') || take(',')) || fraction(); }

  bool compact_clock() {
    if (!number(hour_, 2, 2) || !number(minute_, 2, 2)) return false;
    return !is_digit(peek()) || (number(second_, 2, 2) && optional_fraction());
  }

  bool half_of_day() {
    if (word("am"))
      afternoon_ = false;
    else if (word("pm"))
      afternoon_ = true;
    return afternoon_.has_value();
  }

  /// Abbreviations such as CST stand for several zones, so only those of UTC are known.
  bool offset() {
    offset_ = 0;
    bool named = word("z") || word("utc") || word("gmt");
    bool west = take('-');
    if (!west && !take('+')) return named;
    unsigned hours = 0;
    unsigned minutes = 0;
    const char* start = at_;
    if (!number(hours, 1, 2)) return false;
    bool two_digits = at_ - start == 2;
    if ((take(':') || (two_digits && is_digit(peek()))) && !number(minutes, 2, 2)) return false;
    offset_ = (hours * hour + minutes * minute) * (west ? -1 : 1);
    // Java adds the zone's name, as in +01:00[Europe/Paris].
    if (peek() == '[' && end_[-1] == ']') at_ = end_;
    return hours < 24 && minutes < 60;
  }

  const char* at_;
  const char* end_;
  unsigned year_ = 1970, month_ = 1, day_ = 1, day_of_year_ = 1;
  unsigned hour_ = 0, minute_ = 0, second_ = 0, micros_ = 0;
  std::optional<bool> afternoon_;
  std::optional<Micros> offset_;
};

/// A layout as steps for TimeReader::follow.
std::string steps_of(std::string_view layout) {
  std::string steps;
  for (std::size_t at = 0; at < layout.size(); ++at) {
    if (layout[at] == ' ') {
      if (!steps.ends_with(' ')) steps += ' ';
      continue;
    }
    if (layout[at] != '%') {
      steps += {'\\', layout[at]};
      continue;
    }
    at = std::min(layout.find_first_not_of("-_:", at + 1), layout.size());
    switch (char letter = at < layout.size() ? layout[at] : '\0') {
      case 'F': steps += steps_of("%Y-%m-%d"); break;
      case 'D': steps += steps_of("%m/%d/%y"); break;
      case 'T': steps += steps_of("%H:%M:%S"); break;
      case 'R': steps += steps_of("%H:%M"); break;
      case 'e': steps += "ed"; break;
      case 'k':
      case 'l': steps += "eH"; break;
      case 'I': steps += 'H'; break;
      case 'B':
      case 'h': steps += 'b'; break;
      case 'A': steps += 'a'; break;
      case 'Z': steps += 'z'; break;
      case '%': steps += "\\%"; break;
      default:
        if (std::string_view("YymdjHMSfpbaz").find(letter) == std::string_view::npos) {
          throw Failure(fmt::format("the timestamp layout {} has an unknown directive", shown(layout)));
        }
        steps += letter;
    }
  }
  // Final seconds may have a fraction that the layout doesn't mention.
  if (layout.ends_with("%S") || layout.ends_with("%T")) steps.back() = 's';
  return steps;
}

std::optional<FixedLayout> fixed_form_of(std::string_view steps) {
  auto take_last = [&](std::string_view last) {
    bool found = steps.ends_with(last) && !steps.substr(0, steps.size() - last.size()).ends_with('\\');
    if (found) steps.remove_suffix(last.size());
    return found;
  };
  FixedLayout fixed;
  std::uint64_t kind = take_last("z") ? std::uint64_t{TimeTile::with_offset} : 0;
  if (take_last("\\.f")) kind |= TimeTile::with_fraction;
  fixed.kinds =
      1U << kind | (steps.ends_with('s') && !steps.ends_with("\\s") ? 1U << TimeTile::with_fraction : 0);
  for (std::size_t at = 0; at < steps.size(); ++at) {
    std::size_t field = std::string_view("YmdHMS").find(steps[at] == 's'   ? 'S'
                                                        : steps[at] == 'b' ? 'm'
                                                                           : steps[at]);
    if (fixed.size + 4 > fixed.pattern.size()) return std::nullopt;
    if (steps[at] == '\\' || steps[at] == ' ') {
      at += steps[at] == ' ' ? 0 : 1;
      fixed.pattern[fixed.size++] = steps[at];
      if (steps[at] == '\0') return std::nullopt;
    } else if (field < fixed.fields.size() && !fixed.fields[field]) {
      fixed.fields[field] = fixed.size;
      fixed.month_by_name |= steps[at] == 'b';
      fixed.size += field == 0 ? 4 : steps[at] == 'b' ? 3 : 2;
    } else {
      return std::nullopt;
    }
  }
  return fixed.fields[0] && fixed.fields[1] && fixed.fields[2] ? std::optional(fixed) : std::nullopt;
}

constexpr std::array<std::pair<Form, std::string_view>, 4> epoch_forms{
    {{Form::epoch_s, "s"}, {Form::epoch_ms, "ms"}, {Form::epoch_us, "us"}, {Form::epoch_ns, "ns"}}};

/// The unit in which a number is a time from 1990 to 2100, if there is one.
std::optional<Form> likely_unit(std::string_view text) {
  for (const auto& [form, unit] : epoch_forms) {
    Int128 micros = 0;
    if (parse_truncated(text, calendar::epoch_shift(form), micros) == Misread::none &&
        micros >= calendar::midnight(1990, 1, 1) && micros < calendar::midnight(2100, 1, 1)) {
      return form;
    }
  }
  return std::nullopt;
}

bool is_compact_date(std::string_view text) {
  TimeReader reader(text);
  Micros instant = 0;
  return text.size() == 8 && (text.starts_with("19") || text.starts_with("20")) && reader.follow("Ymd") &&
         reader.at_end() && reader.instant(Zone(), instant) == Misread::none;
}

Misread parse_epoch(std::string_view text, Form form, Micros& instant) {
  Int128 micros = 0;
  Misread misread = parse_truncated(text, calendar::epoch_shift(form), micros);
  if (misread != Misread::none) return misread;
  if (micros < calendar::earliest || micros > calendar::latest) return Misread::wrong_epoch_unit;
  instant = static_cast<Micros>(micros);
  // Small numbers, as in hand-written examples, mean what they say.
  bool mistaken = instant > 0 && instant < calendar::end_of_1970 &&
                  (likely_unit(text) || (form == Form::epoch_s && is_compact_date(text)));
  return mistaken ? Misread::wrong_epoch_unit : Misread::none;
}

/// Why text that is not ISO 8601 is no timestamp.
Misread why_not_iso(std::string_view text) {
  if (Int128 number = 0; parse_truncated(text, 0, number) == Misread::none) return Misread::ambiguous_epoch;
  for (std::string_view steps : {"d\\/d\\/y", "d\\.d\\.y", "d\\-d\\-y"}) {
    if (TimeReader(text).follow(steps)) return Misread::ambiguous_date;
  }
  return Misread::malformed;
}

}  // namespace

struct TimeParser::Layout {
  explicit Layout(std::string_view layout)
      : text(layout), steps(steps_of(trimmed(layout))), fixed(fixed_form_of(steps)) {}

  std::string text;
  std::string steps;
  std::optional<FixedLayout> fixed;
};

TimeParser::TimeParser(Zone zone, Form form, std::string_view layout) : zone_(std::move(zone)), form_(form) {
  if (form != Form::layout) return;
  if (layout == "%s")
    form_ = Form::epoch_s;
  else
    layout_ = std::make_shared<Layout>(layout);
}

std::string TimeParser::type_name() const {
  for (const auto& [form, unit] : epoch_forms) {
    if (form == form_) return fmt::format("timestamp(epoch_{})", unit);
  }
  return layout_ ? fmt::format("timestamp('{}')", layout_->text) : "timestamp";
}

const FixedLayout* TimeParser::fixed_layout() const {
  return layout_ && layout_->fixed ? &*layout_->fixed : nullptr;
}

Misread TimeParser::parse(std::string_view text, Micros& instant) const {
  text = trimmed(text);
  if (form_ != Form::iso && form_ != Form::layout) return parse_epoch(text, form_, instant);
  TimeReader reader(text);
  if ((layout_ ? reader.follow(layout_->steps) : reader.iso()) && reader.at_end()) {
    return reader.instant(zone_, instant);
  }
  return layout_ ? Misread::malformed : why_not_iso(text);
}

std::vector<TimeParser> likely_time_forms(std::string_view text) {
  static const std::vector<TimeParser> common = [] {
    std::vector<TimeParser> parsers;
    Zone utc;
    auto add = [&](const std::string& layout) { parsers.emplace_back(utc, Form::layout, layout); };
    for (std::string date : {"%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y", "%d/%m/%y",
                             "%m/%d/%y", "%d.%m.%y", "%d-%b-%y"}) {
      for (const char* time : {"", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p", " %H:%M:%S %z"}) {
        add(date + time);
      }
    }
    for (const char* layout : {"%d/%b/%Y:%H:%M:%S %z", "%a %b %d %H:%M:%S %Y", "%a %b %d %H:%M:%S %z %Y",
                               "%Y%m%d %H:%M:%S", "%Y年%m月%d日 %H:%M:%S", "%Y年%m月%d日"}) {
      add(layout);
    }
    return parsers;
  }();

  text = trimmed(text);
  if (is_compact_date(text)) return {TimeParser(Zone(), Form::layout, "%Y%m%d")};
  if (text.size() == 14 && is_compact_date(text.substr(0, 8)))
    return {TimeParser(Zone(), Form::layout, "%Y%m%d%H%M%S")};
  if (auto unit = likely_unit(text)) return {TimeParser(Zone(), *unit)};
  std::vector<TimeParser> forms;
  for (const TimeParser& parser : common) {
    // UTC has one span, so these shared parsers never change their zones.
    if (Micros instant = 0; parser.parse(text, instant) == Misread::none) {
      forms.push_back(parser);
    }
  }
  return forms;
}

}  // namespace weir
