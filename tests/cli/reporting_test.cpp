#include <doctest/doctest.h>

#include "cli/admin/result_charts.hpp"
#include "cli/monitor/explain.hpp"
#include "cli/run/console.hpp"
#include "cli/words.hpp"
#include "dsl/compile.hpp"

namespace weir {
namespace {

/// Steps 0 to 2: a live source, a window with these keys, and a sink.
PlanPtr plan_with_window(const std::string& keys) {
  Compiled compiled = compile({R"toml([source.orders]
    type = "stdin"
    format = "csv"
    columns = ["ts timestamp", "shop int"]
    event_time = "ts"
    watermark_delay = "5s"
    [sink.out]
    input = "totals"
    type = "stdout"
    [window.totals]
    input = "orders"
    key = ["shop"]
    aggregate = ["count(*) AS n"]
    )toml" + keys,
                               "/job.toml"});
  REQUIRE_MESSAGE(compiled.plan, compiled.report);
  return compiled.plan;
}

const std::string by_minute = "type = 'tumble'\nsize = '1m'";

JobStatus idle_status(const std::string& window_keys) {
  return {.plan = plan_with_window(window_keys),
          .phase = JobStatus::Phase::running,
          .steps = std::vector<StepStatus>(3)};
}

bool has(const std::string& text, const std::string& part) { return text.find(part) != std::string::npos; }

TEST_CASE("durations are rounded up, so a suggested delay is always enough") {
  CHECK(duration_in_words(1) == "1ms");
  CHECK(duration_in_words(second) == "1s");
  CHECK(duration_in_words(30 * second + 1) == "31s");
  CHECK(duration_in_words(hour - 1) == "1h");
  CHECK(duration_in_words(90 * minute) == "1h30m");
  CHECK(duration_in_words(2 * day + 1) == "2d1h");
  CHECK(duration_in_words(end_of_time) == "106751991d5h");
}

TEST_CASE("figures keep about three digits") {
  CHECK(rounded(0) == "0");
  CHECK(rounded(0.5) == "0.5");
  CHECK(rounded(999.6) == "1.00k");
  CHECK(rounded(12'345'678) == "12.3M");
  CHECK(bytes_in_words(3 << 20) == "3.00 MiB");
}

TEST_CASE("control characters are spelt out, and other text is left alone") {
  CHECK(printable("a\x1b[2J\r\u009b\né€") == "a\\x1b[2J\\x0d\\x9b\né€");
}

TEST_CASE("warnings that differ only in their particulars are folded") {
  std::vector<std::string> lines;
  Console console(LogFormat::plain, Verbosity::normal,
                  [&](const std::string& line) { lines.push_back(line); });
  for (char letter = 'a'; letter <= 'j'; ++letter) {
    console.log(Severity::warning, "orders",
                "line " + std::to_string(letter) + ": can't read '" + letter + "'");
  }
  console.log(Severity::warning, "orders", "something else");
  console.unfold(std::chrono::steady_clock::now());
  REQUIRE(lines.size() == 4);
  console.unfold(std::chrono::steady_clock::now() + Console::fold_period);
  CHECK(lines.back() == "warning: orders: 7 more like this: line 106: can't read 'j'\n");
  console.log(Severity::warning, "orders", "line 1: can't read 'k'");
  CHECK(lines.size() == 6);
}

TEST_CASE("rates come from two samples, and the bottleneck is where backpressure ends") {
  JobStatus before = idle_status(by_minute);
  JobStatus after = before;
  after.now = 2 * second;
  after.steps[0].rows_out = 1000;
  after.steps[1].busy = second / 2;
  CHECK(reading_between(before, after).totals.rate_in == 500);
  CHECK(!reading_between(before, after).bottleneck);
  after.steps[0].held_back = second;
  CHECK(reading_between(before, after).rates[0].held_back == 0.5);
  CHECK(reading_between(before, after).bottleneck == 1U);
  after.steps[1].held_back = second;
  CHECK(reading_between(before, after).bottleneck == 2U);
}

TEST_CASE("the sentence names what is missing") {
  JobStatus status = idle_status(by_minute);
  auto sentence = [&] { return explain(reading_between(status, status)); };
  auto open_window = [&](const std::string& keys, std::optional<Micros> due) {
    status = idle_status(keys);
    status.steps[0].rows_out = status.steps[1].rows_in = 4;
    status.steps[1].kernel = {.live_keys = 1, .next_result = due};
  };
  CHECK(sentence() == "The next result is waiting for a first row from source 'orders'.");
  status.steps[0].source.skipped_rows = 4;
  CHECK(has(sentence(), "of 4 so far, all were bad rows"));

  open_window(by_minute, minute);
  CHECK(has(sentence(), "a row stamped 1970-01-01T00:01:05Z or later from source 'orders'; it is silent"));
  status.steps[0].source.ahead_rows = 4;
  CHECK(has(sentence(), "check time_zone"));
  status.steps[1].kernel = {.late_rows = 4};
  CHECK(has(sentence(), "all were late"));
  status.steps[2].trouble = "connection refused";
  CHECK(sentence() == "The job is waiting for sink 'out': connection refused.");

  open_window(by_minute + "\ntime = 'processing'", minute);
  CHECK(has(sentence(), "the wall clock to reach 1970-01-01T00:01:00Z, in 1m"));
  open_window("type = 'global'\ntrigger = { count = 100, when = 'n > 7' }", std::nullopt);
  CHECK(has(sentence(), "a key to have 100 new rows, or a key for which n > 7"));
}

TEST_CASE("a chart keeps only the latest points of the leading keys") {
  StepRef step{plan_with_window(by_minute), 1};
  ResultCharts charts;
  auto windows = static_cast<std::int64_t>(ResultCharts::points_per_key) + 1;
  // Two actors, of which the one with the greatest keys is behind.
  for (std::int64_t first_shop : {0, 36}) {
    std::vector<Row> rows;
    for (std::int64_t end = 1; end <= windows; ++end) {
      for (std::int64_t shop = first_shop; shop < std::min<std::int64_t>(first_shop + 36, 40); ++shop) {
        rows.push_back({Timestamp{(end - 1) * minute}, Timestamp{end * minute}, shop, shop * end * end});
      }
    }
    charts.add(step, share(batch_of(step->output.fields, rows)));
  }
  charts.digest(0);
  std::string json = charts.json(step, 0).text();
  CHECK(has(json, R"("partial":true,"series":[{"key":"39","times":[120000,180000,)"));
  CHECK(has(json, R"("values":[156,351,)"));
  CHECK(has(json, R"("key":"34")"));
  CHECK(!has(json, R"("key":"33")"));
}

}  // namespace
}  // namespace weir
