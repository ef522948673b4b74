#include <map>
#include <optional>
#include <set>

#include "tests/operators/events.hpp"

namespace weir::test {
namespace {

constexpr Micros gap = 8 * second;
constexpr std::int64_t logout = 9;

const std::string every_aggregate =
    R"x(aggregate = ["count(*) AS n", "sum(amount) AS total", "count(distinct tag) AS tags",
                                                     "first_value(id) AS opener", "last_value(id) AS closer"])x";
const std::string only_count = R"(aggregate = ["count(*) AS n"])";

PlanPtr session_plan(const std::string& keys, const std::string& aggregates = every_aggregate) {
  return plan_of("[window.out]\ninput = \"in\"\ntype = \"session\"\ngap = \"8s\"\nkey = [\"user\"]\n" +
                 aggregates + "\n" + keys + "\n[sink.late]\ninput = \"out.late\"\ntype = \"discard\"\n");
}

using Members = std::vector<StreamRow>;

bool earlier(const StreamRow& a, const StreamRow& b) {
  return std::pair(a.time, number(a, id_column)) < std::pair(b.time, number(b, id_column));
}

/// `members` are sorted.
std::string result_of(const Members& members) {
  std::int64_t total = 0;
  std::set<std::string> tags;
  for (const StreamRow& row : members) {
    total += number(row, amount_column);
    if (const auto* tag = std::get_if<std::string>(&row.values[tag_column])) tags.insert(*tag);
  }
  return text_of({members.front().time, members.back().time + gap, members[0].values[user_column],
                  static_cast<std::int64_t>(members.size()), total, static_cast<std::int64_t>(tags.size()),
                  members.front().values[id_column], members.back().values[id_column]});
}

/// Every row looks at every session.
Texts naive_sessions(std::span<const StreamRow> rows, Micros lateness, std::vector<StreamRow>& late) {
  std::vector<Members> sessions;
  for (const StreamRow& row : rows) {
    Members merged{row};
    std::erase_if(sessions, [&](const Members& session) {
      Micros end = session.back().time + gap;
      bool joins = session[0].values[user_column] == row.values[user_column] &&
                   end + lateness >= row.watermark && end >= row.time && session[0].time <= row.time + gap;
      if (joins) merged.insert(merged.end(), session.begin(), session.end());
      return joins;
    });
    std::sort(merged.begin(), merged.end(), earlier);
    if (merged.size() == 1 && row.time + gap + lateness < row.watermark) {
      late.push_back(row);
    } else {
      sessions.push_back(merged);
    }
  }
  Texts results;
  for (const Members& session : sessions) results.push_back(result_of(session));
  return sorted(results);
}

/// Sorts all rows, then cuts. Of two partitions' rows at one time, one that is behind its watermark comes
/// later.
Texts capped_sessions(std::vector<StreamRow> rows, std::optional<Micros> max_length, bool until) {
  auto place = [](const StreamRow& row) {
    return std::tuple(row.time, std::max(row.time, row.watermark), number(row, id_column));
  };
  std::sort(rows.begin(), rows.end(),
            [&](const StreamRow& a, const StreamRow& b) { return place(a) < place(b); });
  std::map<std::string, Members> open;
  Texts results;
  for (const StreamRow& row : rows) {
    Members& session = open[text_of({row.values[user_column]})];
    if (!session.empty() &&
        (row.time > session.back().time + gap || (max_length && row.time - session[0].time >= *max_length) ||
         (until && number(session.back(), amount_column) == logout))) {
      results.push_back(result_of(session));
      session.clear();
    }
    session.push_back(row);
  }
  for (const auto& entry : open) results.push_back(result_of(entry.second));
  return sorted(results);
}

/// Moves the wall clock as it goes, for `early`.
void run(StepDriver& driver, std::span<const StreamRow> rows) {
  bool one_partition = std::is_sorted(rows.begin(), rows.end(), [](const StreamRow& a, const StreamRow& b) {
    return a.watermark < b.watermark;
  });
  std::size_t step = one_partition ? 15 : rows.size();
  for (std::size_t first = 0; first < rows.size(); first += step) {
    driver.feed(rows.subspan(first, std::min(step, rows.size() - first)));
    driver.set_clock(static_cast<Micros>(first + 1) * second);
  }
  driver.finish();
}

/// For two seeds in three, few users and many logouts, so that cuts lie close together or at one instant.
std::vector<StreamRow> crowded(std::vector<StreamRow> rows, std::uint64_t seed) {
  for (StreamRow& row : rows) {
    if (seed % 3 > 0) row.values[user_column] = std::int64_t{number(row, id_column) % 7 == 0 ? 1 : 0};
    if (seed % 3 > 1 && number(row, amount_column) > 5) row.values[amount_column] = logout;
  }
  return rows;
}

StreamRow behind(StreamRow row, Micros watermark) {
  row.watermark = watermark * second;
  return row;
}

}  // namespace

TEST_CASE("sessions equal naive ones, with early results and corrections applied") {
  for (std::uint64_t variant = 0; variant < 4; ++variant) {
    Micros lateness = (variant & 1) != 0 ? 12 * second : 0;
    std::string keys = std::string(lateness > 0 ? "allowed_lateness = \"12s\"\n" : "") +
                       ((variant & 2) != 0 ? "early = \"1s\"" : "");
    PlanPtr plan = session_plan(keys);
    for (std::uint64_t seed = variant * 1000; seed < variant * 1000 + 80; ++seed) {
      CAPTURE(keys);
      CAPTURE(seed);
      std::vector<StreamRow> rows = random_events(seed, Partitions::one_or_two);
      StepDriver driver(plan, "out", DriverOptions::from_seed(seed));
      run(driver, rows);
      std::vector<StreamRow> late;
      REQUIRE(applied(driver.output) == naive_sessions(rows, lateness, late));
      REQUIRE(sorted(texts_of(driver.late)) == sorted(texts_of(late)));
      CHECK(driver.stats().late_rows == late.size());
    }
  }
}

TEST_CASE("capped sessions equal those cut from the sorted rows") {
  for (std::uint64_t variant = 1; variant < 8; ++variant) {
    std::optional<Micros> max_length = (variant & 1) != 0 ? std::optional(10 * second) : std::nullopt;
    bool until = (variant & 2) != 0;
    std::string keys = std::string(max_length ? "max_length = \"10s\"\n" : "") +
                       (until ? "until = \"amount = 9\"\n" : "") +
                       ((variant & 4) != 0 ? "early = \"1s\"" : "");
    PlanPtr plan = session_plan(keys);
    for (std::uint64_t seed = variant * 1000; seed < variant * 1000 + 20; ++seed) {
      CAPTURE(keys);
      CAPTURE(seed);
      std::vector<StreamRow> rows = random_events(seed, Partitions::one_or_two);
      std::erase_if(rows, [](const StreamRow& row) { return row.time < row.watermark; });
      StepDriver driver(plan, "out", DriverOptions::from_seed(seed));
      run(driver, rows);
      REQUIRE(applied(driver.output) == capped_sessions(rows, max_length, until));
    }
  }
}

TEST_CASE("stragglers within the allowed lateness cut capped sessions anew") {
  constexpr Micros lateness = 25 * second;
  for (std::uint64_t variant = 1; variant < 8; ++variant) {
    std::optional<Micros> max_length = (variant & 1) != 0 ? std::optional(10 * second) : std::nullopt;
    bool until = (variant & 2) != 0;
    if (!max_length && !until) continue;
    std::string keys =
        std::string("allowed_lateness = \"25s\"\n") + (max_length ? "max_length = \"10s\"\n" : "") +
        (until ? "until = \"amount = 9\"\n" : "") + ((variant & 4) != 0 ? "early = \"1s\"" : "");
    PlanPtr plan = session_plan(keys);
    for (std::uint64_t seed = variant * 1000; seed < variant * 1000 + 40; ++seed) {
      CAPTURE(keys);
      CAPTURE(seed);
      std::vector<StreamRow> rows = crowded(random_events(seed, Partitions::one_or_two), seed);
      std::erase_if(rows, [](const StreamRow& row) { return row.time + lateness < row.watermark; });
      StepDriver driver(plan, "out", DriverOptions::from_seed(seed));
      run(driver, rows);
      REQUIRE(applied(driver.output) == capped_sessions(rows, max_length, until));
      CHECK(driver.stats().live_keys == 0);
    }
  }
}

TEST_CASE("a straggler that moves one cut moves the later ones, and takes back before it tells") {
  StepDriver driver(session_plan("allowed_lateness = \"1m\"\nmax_length = \"10s\"", only_count), "out");
  driver.feed(std::vector{event(1, 4, 7), event(2, 12, 7), event(3, 16, 7), event(4, 24, 7)});
  driver.advance(40 * second);
  driver.feed(behind(event(5, 0, 7), 40));
  driver.advance(41 * second);
  CHECK(texts_of(driver.output) == Texts{"4000000|20000000|7|2", "16000000|32000000|7|2",
                                         "delete 4000000|20000000|7|2", "0|12000000|7|2",
                                         "delete 16000000|32000000|7|2", "12000000|24000000|7|2",
                                         "24000000|32000000|7|1"});
}

TEST_CASE("a session from before the step had a cap stays in one piece") {
  const std::string lateness = "allowed_lateness = \"1m\"\n";
  StepDriver driver(session_plan(lateness, only_count), "out");
  driver.feed(std::vector{event(1, 0, 7), event(2, 4, 7)});
  driver.restart(1, session_plan(lateness + "until = \"amount = 9\"", only_count));
  driver.feed(std::vector{event(3, 20, 7), event(4, 24, 7), behind(event(5, 2, 7, logout), 40),
                          behind(event(6, 22, 7, logout), 40)});
  driver.finish();
  CHECK(applied(driver.output) == Texts{"0|12000000|7|3", "20000000|30000000|7|2", "24000000|32000000|7|1"});
}

TEST_CASE("with stragglers, the very changes are the same however the rows are batched") {
  for (const char* keys : {"allowed_lateness = \"12s\"", "max_length = \"10s\"\nuntil = \"amount = 9\"",
                           "max_length = \"10s\"\nuntil = \"amount = 9\"\nallowed_lateness = \"12s\""}) {
    PlanPtr plan = session_plan(keys);
    for (std::uint64_t seed = 0; seed < 30; ++seed) {
      CAPTURE(keys);
      CAPTURE(seed);
      std::vector<StreamRow> rows = crowded(random_events(seed), seed);
      StepDriver calm(plan, "out", {.max_batch_rows = 1});
      StepDriver shaken(plan, "out", DriverOptions::from_seed(seed));
      run(calm, rows);
      run(shaken, rows);
      REQUIRE(sorted(texts_of(calm.output)) == sorted(texts_of(shaken.output)));
      auto counted = static_cast<std::int64_t>(shaken.late.size());
      for (const StreamRow& row : shaken.output) counted += number(row, 3) * (retracts(row.change) ? -1 : 1);
      REQUIRE(counted == rows.size());
    }
  }
}

TEST_CASE("a session closes when the watermark passes its end") {
  StepDriver driver(session_plan("", only_count), "out");
  driver.feed(std::vector{event(1, 0, 7), event(2, 8, 7)});
  driver.advance(16 * second);
  CHECK(driver.output.empty());
  CHECK(text_of(driver.peek({std::int64_t{7}}).at(0)) == "0|16000000|7|2");
  CHECK(driver.stats().next_result == 16 * second + 1);
  driver.advance(16 * second + 1);
  CHECK(texts_of(driver.output) == Texts{"0|16000000|7|2"});
  CHECK(driver.peek({std::int64_t{7}}).empty());
  driver.feed(behind(event(3, 5, 7), 20));
  CHECK(driver.stats().worst_lateness == 7 * second);
  CHECK(driver.stats().state_bytes == 0);
}

TEST_CASE("a straggler updates a closed session, and deletes those that it merges") {
  StepDriver driver(session_plan("allowed_lateness = \"1m\"", only_count), "out");
  driver.feed(
      std::vector{event(1, 0, 7), event(2, 12, 7), behind(event(3, 0, 7), 30), behind(event(4, 6, 7), 30)});
  CHECK(texts_of(driver.output) == Texts{"0|8000000|7|1", "update_before 0|8000000|7|1",
                                         "update_after 0|8000000|7|2", "12000000|20000000|7|1",
                                         "delete 12000000|20000000|7|1", "delete 0|8000000|7|2",
                                         "0|20000000|7|4"});
  driver.advance(80 * second);
  CHECK(driver.stats().live_keys == 1);
  driver.advance(80 * second + 1);
  CHECK(driver.stats().live_keys == 0);
}

TEST_CASE("early results come on the wall clock, and only after a change") {
  StepDriver driver(session_plan("early = \"10s\"", only_count), "out");
  driver.feed(event(1, 0, 7));
  driver.set_clock(9 * second);
  CHECK(driver.output.empty());
  driver.set_clock(10 * second);
  driver.set_clock(20 * second);
  driver.feed(event(2, 0, 7));
  driver.finish();
  CHECK(texts_of(driver.output) ==
        Texts{"0|8000000|7|1", "update_before 0|8000000|7|1", "update_after 0|8000000|7|2"});
}

TEST_CASE("on processing time, timers close sessions and idle copies hold nothing back") {
  StepDriver driver(session_plan("time = \"processing\"", only_count), "out", {.copies = 3});
  driver.set_clock(100 * second);
  driver.feed(event(1, 0, 7));
  driver.set_clock(105 * second);
  driver.feed(event(2, 0, 7));
  driver.restart(2);
  driver.set_clock(113 * second);
  CHECK(driver.output.empty());
  driver.set_clock(113 * second + 1);
  CHECK(texts_of(driver.output) == Texts{"100000000|113000000|7|2"});
  CHECK(driver.output_watermark() >= 113 * second);
}

TEST_CASE("one key's sessions may come backwards, and be bridged in any order") {
  constexpr std::int64_t count = 3000;
  std::vector<StreamRow> rows;
  for (std::int64_t i = count; i-- > 0;) rows.push_back(event(0, i * 10, 7));
  for (std::int64_t i = 0; i < count; ++i) {
    std::int64_t bridged = i * 1237 % count;
    if (bridged % 3 != 2) rows.push_back(event(0, bridged * 10 + 5, 7));
  }
  StepDriver driver(session_plan("", only_count), "out", {.checkpoint_chance = 0.3});
  driver.feed(rows);
  driver.finish();
  Texts expected;
  for (std::int64_t i = 0; i < count; i += 3)
    expected.push_back(text_of({i * 10 * second, (i * 10 + 28) * second, std::int64_t{7}, std::int64_t{5}}));
  CHECK(texts_of(driver.output) == expected);
}

TEST_CASE("the memory of closed sessions goes back while others stay open") {
  StepDriver driver(session_plan("allowed_lateness = \"10s\"", only_count), "out");
  std::vector<StreamRow> rows;
  for (std::int64_t user = 0; user < 4000; ++user)
    rows.push_back(event(0, user < 3990 ? 0 : user < 3995 ? 20 : 30, user));
  driver.feed(rows);
  std::uint64_t at_peak = driver.stats().state_bytes;
  driver.advance(30 * second);
  CHECK(driver.stats().state_bytes < at_peak / 20);
  driver.feed(std::vector{behind(event(0, 20, 3990), 30), event(0, 31, 3999)});
  driver.finish();
  CHECK(driver.output.size() == 4002);
  Texts results = applied(driver.output);
  CHECK(std::count_if(results.begin(), results.end(),
                      [](const std::string& text) { return text.ends_with("|2"); }) == 2);
}

TEST_CASE("an added aggregate is NULL in the sessions that hold earlier rows") {
  for (const char* keys : {"", "max_length = \"1h\"", "max_length = \"1h\"\nallowed_lateness = \"1m\""}) {
    CAPTURE(keys);
    StepDriver driver(session_plan(keys, only_count), "out");
    driver.feed(event(1, 0, 7));
    driver.restart(2, session_plan(keys, R"(aggregate = ["sum(amount) AS total", "count(*) AS n"])"));
    driver.feed(std::vector{event(2, 1, 7), event(3, 20, 7, 5)});
    driver.restart(1);
    driver.finish();
    CHECK(texts_of(driver.output) == Texts{"0|9000000|7|NULL|2", "20000000|28000000|7|5|1"});
  }
}

}  // namespace weir::test
