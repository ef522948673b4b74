// Random jobs over random rows, against a recomputation that lists every window and scans every row for each.
#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include "runtime/data/zone.hpp"
#include "tests/support/step_driver.hpp"

namespace weir::test {
namespace {

constexpr const char* columns =
    R"x("ts timestamp", "k string", "v int", "s string", "f float", "d decimal(30,2)")x";
enum Input : std::uint8_t { ts, k, v, s, f, d };

using Group = std::vector<const StreamRow*>;

template <class T>
std::vector<T> values_of(const Group& rows, Input column) {
  std::vector<T> values;
  for (const StreamRow* row : rows) {
    if (const T* value = std::get_if<T>(&row->values[column])) values.push_back(*value);
  }
  return values;
}

template <class T>
std::vector<T> distinct(std::vector<T> values) {
  std::sort(values.begin(), values.end());
  values.erase(std::unique(values.begin(), values.end()), values.end());
  return values;
}

template <class T>
Value count(const std::vector<T>& values) {
  return static_cast<std::int64_t>(values.size());
}

template <class T>
Value sum(const std::vector<T>& values) {
  return values.empty() ? Value() : Value(std::accumulate(values.begin(), values.end(), T{}));
}

template <class T>
Value sorted_at(std::vector<T> values, double share) {
  if (values.empty()) return {};
  std::sort(values.begin(), values.end());
  return values[static_cast<std::size_t>(
                    std::max(1.0, std::ceil(share * static_cast<double>(values.size())))) -
                1];
}

Value decimal(const Value& cents) {
  return std::holds_alternative<std::int64_t>(cents) ? Value(Decimal{std::get<std::int64_t>(cents), 2})
                                                     : Value();
}

std::vector<std::int64_t> cents(const Group& rows) {
  std::vector<std::int64_t> values;
  for (Decimal value : values_of<Decimal>(rows, d))
    values.push_back(static_cast<std::int64_t>(value.unscaled));
  return values;
}

Group by_time(Group rows) {
  std::stable_sort(rows.begin(), rows.end(), [](auto* a, auto* b) { return a->time < b->time; });
  return rows;
}

Value deviation(const Group& rows) {
  auto values = values_of<std::int64_t>(rows, v);
  if (values.size() < 2) return {};
  auto size = static_cast<double>(values.size());
  double mean = std::accumulate(values.begin(), values.end(), 0.0) / size;
  double squares = 0;
  for (std::int64_t value : values) squares += std::pow(static_cast<double>(value) - mean, 2);
  return std::round(std::sqrt(squares / (size - 1)) * 7.77);
}

struct Aggregate {
  const char* sql;
  Value (*naive)(const Group&);
};

/// Floats are multiples of a quarter, so that their sums are exact in any order.
const Aggregate aggregates[] = {
    {"count(*)", [](const Group& g) { return count(g); }},
    {"count(v)", [](const Group& g) { return count(values_of<std::int64_t>(g, v)); }},
    {"sum(v)", [](const Group& g) { return sum(values_of<std::int64_t>(g, v)); }},
    {"sum(f)", [](const Group& g) { return sum(values_of<double>(g, f)); }},
    {"sum(d)", [](const Group& g) { return decimal(sum(cents(g))); }},
    {"min(v)", [](const Group& g) { return sorted_at(values_of<std::int64_t>(g, v), 0); }},
    {"max(f)", [](const Group& g) { return sorted_at(values_of<double>(g, f), 1); }},
    {"max(s)", [](const Group& g) { return sorted_at(values_of<std::string>(g, s), 1); }},
    {"min(d)", [](const Group& g) { return decimal(sorted_at(cents(g), 0)); }},
    {"count(distinct v)", [](const Group& g) { return count(distinct(values_of<std::int64_t>(g, v))); }},
    {"count(distinct s)", [](const Group& g) { return count(distinct(values_of<std::string>(g, s))); }},
    {"sum(distinct v)", [](const Group& g) { return sum(distinct(values_of<std::int64_t>(g, v))); }},
    {"sum(distinct f)", [](const Group& g) { return sum(distinct(values_of<double>(g, f))); }},
    {"sum(distinct d)", [](const Group& g) { return decimal(sum(distinct(cents(g)))); }},
    {"approx_count_distinct(s)",
     [](const Group& g) { return count(distinct(values_of<std::string>(g, s))); }},
    {"approx_percentile(f, 0.75)", [](const Group& g) { return sorted_at(values_of<double>(g, f), 0.75); }},
    {"round(stddev_samp(v) * 7.77e0)", deviation},
    {"count(*) filter (where f > 0)",
     [](const Group& g) {
       auto values = values_of<double>(g, f);
       return Value(std::count_if(values.begin(), values.end(), [](double value) { return value > 0; }));
     }},
    {"sum(v) filter (where v > 3)",
     [](const Group& g) {
       auto values = values_of<std::int64_t>(g, v);
       std::erase_if(values, [](std::int64_t value) { return value <= 3; });
       return sum(values);
     }},
    {"first_value(s)",
     [](const Group& g) {
       auto values = values_of<std::string>(by_time(g), s);
       return values.empty() ? Value() : Value(values.front());
     }},
    {"last_value(v)",
     [](const Group& g) {
       auto values = values_of<std::int64_t>(by_time(g), v);
       return values.empty() ? Value() : Value(values.back());
     }},
};

enum class Options : std::uint8_t { none, random };
enum class Stream : std::uint8_t { appending, updating };

class Trial {
 public:
  Trial(std::uint64_t seed, Options options, Stream stream) : seed_(seed), random_(seed), stream_(stream) {
    choose_windows();
    if (options == Options::random) choose_options();
    for (int left = pick({1, 2, 6}); left > 0; --left)
      aggregates_.push_back(&aggregates[below(std::size(aggregates))]);
    make_rows();
  }

  void run() {
    std::string job = toml();
    INFO("seed ", seed_, job);
    DriverOptions options = DriverOptions::from_seed(seed_);
    options.always_watermarks = stream_ == Stream::updating;
    StepDriver driver(plan_around(columns, job), "out", options);
    Micros now = 0;
    for (std::size_t fed = 0; fed < rows_.size();) {
      std::size_t count = std::min<std::size_t>(1 + below(rows_.size()), rows_.size() - fed);
      driver.feed(std::span(rows_).subspan(fed, count));
      fed += count;
      driver.set_clock(now += 7 * second);
    }
    if (one_in(2)) {
      driver.advance(start_ + 1000 * tick_);
      CHECK(driver.stats().live_keys == 0);
    }
    driver.finish();

    std::vector<Window> windows = list_windows();
    REQUIRE(applied(driver.output) == expected(windows));
    std::vector<StreamRow> late;
    std::copy_if(rows_.begin(), rows_.end(), std::back_inserter(late),
                 [&](auto& row) { return is_late(row, windows); });
    CHECK(driver.stats().late_rows == late.size());
    if (reads_late_) CHECK(sorted(texts_of(driver.late)) == sorted(texts_of(late)));
  }

 private:
  struct Window {
    Micros start;
    Micros end;
  };

  std::int64_t below(std::size_t limit) { return static_cast<std::int64_t>(random_() % limit); }
  bool one_in(std::size_t odds) { return below(odds) == 0; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

  // Lengths are in ticks. The rows straddle a change of New York's clocks.
  void choose_windows() {
    kind_ = pick({"tumble", "hop", "hop", "cumulate"});
    zone_name_ = pick({"UTC", "America/New_York", "America/New_York", "Asia/Kolkata"});
    zone_ = Zone(zone_name_);
    bool days = one_in(4);
    tick_ = days ? 30 * minute : minute;
    start_ = pick<Micros>({1'710'054'000, 1'730'613'600, 0}) * second - 60 * tick_;
    slide_ = days ? 2 : pick({1, 3, 5, 10});
    if (kind_ == "tumble") slide_ = days ? 48 : pick({1, 4, 15, 60});
    size_ = days || kind_ == "tumble" ? (days ? 48 : slide_)
            : kind_ == "hop"          ? pick({2, 7, 15, 40})
                                      : pick({30, 60});
    offset_ = one_in(3) ? pick({2, 14}) : 0;
    keyed_ = !one_in(5);
    having_ = one_in(5);
    where_ = one_in(5);
    reads_late_ = one_in(4);
  }

  void choose_options() {
    if (one_in(2)) lateness_ = pick({1, 6, 25});
    early_ = one_in(3);
    skip_ = kind_ != "tumble" && one_in(3);
    if (kind_ != "cumulate" && one_in(3)) fill_ = pick({3, 20, 50});
  }

  void make_rows() {
    auto sometimes = [&](Value value) { return one_in(8) ? Value() : std::move(value); };
    auto key_count = pick<std::size_t>({1, 3, 25});
    auto spread = pick<std::size_t>({3, 40});
    auto disorder = pick<std::size_t>({1, 4, 45});
    auto count = pick<std::int64_t>({12, 120, 300});
    auto span = pick<std::int64_t>({20, 120});
    std::vector<std::size_t> standing;
    for (std::int64_t i = 0; i < count; ++i) {
      if (stream_ == Stream::updating && !standing.empty() && one_in(3)) {
        auto taken = standing.end() - 1 - below(std::min<std::size_t>(standing.size(), 10));
        rows_.push_back(rows_[*taken]);
        rows_.back().change = pick({Change::update_before, Change::remove});
        standing.erase(taken);
        continue;
      }
      Micros time = start_ + (i * span / count - (one_in(3) ? below(disorder) : 0)) * tick_ +
                    pick<Micros>({0, -1, tick_ / 2});
      // Which of two equal rows a retraction means is not defined, so that an order can't be either.
      if (stream_ == Stream::updating) time += i * 2;
      std::int64_t text = below(spread);
      standing.push_back(rows_.size());
      rows_.push_back(
          {{Timestamp{time}, sometimes(std::to_string(below(key_count))), sometimes(below(spread) - 2),
            sometimes(std::string(text % 30, 'x') + (text > 0 ? std::to_string(text) : "")),
            sometimes(static_cast<double>(below(spread) - 5) / 4), sometimes(Decimal{below(spread) - 9, 2})},
           time});
    }
    if (!one_in(6)) assign_watermarks(rows_, pick({0, 2, 10}) * tick_);
  }

  std::string length(const char* key, std::int64_t ticks) const {
    Micros micros = ticks * tick_;
    return std::string("\n") + key + " = \"" +
           (micros == day ? "1d" : std::to_string(micros / minute) + "m") + "\"";
  }

  std::string toml() const {
    std::string job = "[job]\ntime_zone = \"" + zone_name_ + "\"\n[window.out]\ninput = ";
    job += stream_ == Stream::updating ? "\"latest\"" : "\"in\"";
    job += "\ntype = \"" + kind_ + "\"" + length("size", size_);
    if (kind_ != "tumble") job += length(kind_ == "hop" ? "slide" : "step", slide_);
    if (offset_ != 0) job += length("offset", offset_);
    if (lateness_ != 0) job += length("allowed_lateness", lateness_);
    if (fill_ != 0) job += length("fill", fill_);
    if (early_) job += "\nearly = \"10s\"";
    if (skip_) job += "\nskip_unchanged = true";
    if (keyed_) job += "\nkey = [\"k\"]";
    if (where_) job += "\nwhere = \"s IS NOT NULL\"";
    if (having_) job += "\nhaving = \"count(*) <> 2\"";
    job += "\naggregate = [";
    for (std::size_t i = 0; i < aggregates_.size(); ++i) {
      job += std::string("\"") + aggregates_[i]->sql + " AS a" + std::to_string(i) + "\",";
    }
    job += "]\n";
    if (stream_ == Stream::updating)
      job += "[dedup.latest]\ninput = \"in\"\nkey = [\"v\"]\nkeep = \"last\"\nemit = \"changes\"\n";
    if (reads_late_) job += "[sink.late]\ninput = \"out.late\"\ntype = \"file\"\npath = \"late.csv\"\n";
    return job;
  }

  /// Reads the local clock at every tick.
  std::vector<Window> list_windows() const {
    auto on = [&](Micros time, std::int64_t period) {
      Micros local = zone_.to_local(time);
      bool repeats_a_day = period * tick_ == day && zone_.to_instant(local) != time;
      return (local - offset_ * tick_) % (period * tick_) == 0 && !repeats_a_day;
    };
    auto after = [&](Micros time, std::int64_t period) {
      for (time += tick_; !on(time, period);) time += tick_;
      return time;
    };
    std::vector<Window> windows;
    std::int64_t period = kind_ == "hop" ? slide_ : size_;
    for (Micros start = after(start_ - 180 * tick_, period); start < start_ + 300 * tick_;
         start = after(start, period)) {
      if (kind_ != "hop") {
        for (Micros end = start; end < after(start, size_);)
          windows.push_back({start, end = after(end, slide_)});
      } else if (size_ * tick_ == day) {
        windows.push_back({start, zone_.to_instant(zone_.to_local(start) + day)});
      } else {
        windows.push_back({start, start + size_ * tick_});
      }
    }
    return windows;
  }

  bool holds(Window window, const StreamRow& row) const {
    return row.time >= window.start && row.time < window.end && !(where_ && row.values[s] == Value());
  }
  bool is_open(Window window, const StreamRow& row) const {
    return row.watermark < window.end + lateness_ * tick_;
  }

  bool is_late(const StreamRow& row, const std::vector<Window>& windows) const {
    bool held = false;
    for (Window window : windows) {
      if (holds(window, row) && is_open(window, row)) return false;
      held = held || holds(window, row);
    }
    return held;
  }

  std::map<std::string, Group> groups_in(Window window) const {
    std::map<std::string, Group> groups;
    for (const StreamRow& row : rows_) {
      if (!holds(window, row) || !is_open(window, row)) continue;
      Group& group = groups[keyed_ ? "|" + text_of({row.values[k]}) : ""];
      if (!retracts(row.change)) {
        group.push_back(&row);
      } else {
        group.erase(
            std::find_if(group.begin(), group.end(), [&](auto* kept) { return kept->values == row.values; }));
      }
    }
    std::erase_if(groups, [](const auto& entry) { return entry.second.empty(); });
    return groups;
  }

  std::vector<std::string> expected(const std::vector<Window>& windows) const {
    std::vector<std::string> texts;
    std::map<std::string, Micros> last_end;
    std::map<std::string, std::string> previous;
    Micros previous_start = start_of_time;
    for (Window window : windows) {
      std::map<std::string, Group> groups = groups_in(window);
      for (const auto& [key, group] : groups) last_end[key] = window.end;
      for (const auto& [key, end] : last_end) {
        if (fill_ != 0 && window.end <= end + fill_ * tick_) groups[key];
      }
      if (kind_ == "cumulate" && std::exchange(previous_start, window.start) != window.start)
        previous.clear();
      std::map<std::string, std::string> results;
      for (const auto& [key, group] : groups) {
        if (having_ && group.size() == 2) continue;
        std::string& result = results[key];
        for (const Aggregate* aggregate : aggregates_) result += "|" + text_of({aggregate->naive(group)});
        if (skip_ && previous[key] == result) continue;
        texts.push_back(text_of({window.start, window.end}) + key + result);
      }
      previous = std::move(results);
    }
    return sorted(texts);
  }

  std::uint64_t seed_;
  std::mt19937_64 random_;
  Stream stream_;
  std::string kind_;
  std::string zone_name_;
  Zone zone_;
  Micros tick_ = 0;
  Micros start_ = 0;
  std::int64_t size_ = 0;
  std::int64_t slide_ = 0;
  std::int64_t offset_ = 0;
  std::int64_t lateness_ = 0;
  std::int64_t fill_ = 0;
  bool early_ = false;
  bool skip_ = false;
  bool keyed_ = false;
  bool having_ = false;
  bool where_ = false;
  bool reads_late_ = false;
  std::vector<const Aggregate*> aggregates_;
  std::vector<StreamRow> rows_;
};

/// WEIR_TRIALS asks for a longer search.
void run_trials(Options options, Stream stream) {
  const char* asked = std::getenv("WEIR_TRIALS");
  std::uint64_t first =
      1'000'000 * (2 * static_cast<std::uint64_t>(options) + static_cast<std::uint64_t>(stream));
  std::uint64_t trials = asked != nullptr ? std::stoull(asked) : 40;
  for (std::uint64_t seed = first; seed < first + trials; ++seed) Trial(seed, options, stream).run();
}

TEST_CASE("windows equal a recomputation") { run_trials(Options::none, Stream::appending); }

TEST_CASE("windows over an updating stream equal a recomputation") {
  run_trials(Options::none, Stream::updating);
}

TEST_CASE("early results, corrections, skips and fills add up to a recomputation") {
  run_trials(Options::random, Stream::appending);
}

TEST_CASE("the same options over an updating stream add up to a recomputation") {
  run_trials(Options::random, Stream::updating);
}

}  // namespace
}  // namespace weir::test
