#include "runtime/testing/job_tests.hpp"

#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "tests/dsl/jobs.hpp"

namespace weir::test {
namespace {

const std::string totals = "type = 'tumble'\nsize = '1m'\nkey = 'shop'\naggregate = 'sum(money) AS gmv'";
const std::string per_minute = job_with("window", totals, live_orders);
const std::string two_orders = R"(
[[test]]
input.in = [[1, "2024-01-01 00:00:10", "a", 1.5], [2, 2024-01-01T00:01:10Z, "b", {}]]
)";

TestResults results_of(const std::string& toml) { return run_job_tests(sound(toml)); }

void passes(const std::string& toml) {
  const TestResults results = results_of(toml);
  INFO(results.errors, results.report);
  CHECK(results.passed == 1);
  CHECK(results.failed == 0);
}

TEST_CASE("a test follows watermarks, late rows, restarts and the end of input") {
  passes(per_minute + R"(
[[test]]
[[test.step]]
input.in = [{ ts = "2024-01-01 00:00:10", shop = "a", money = 1 }, { ts = "2024-01-01 00:01:04", shop = "a", money = 2 }]
restart = true
expect.s = []
[[test.step]]
input.in = [{ ts = "2024-01-01 00:01:05", shop = "a", money = 4 }]
restart = true
expect.s = [{ window_end = "2024-01-01 00:01:00", gmv = 1 }]
[[test.step]]
input.in = [{ id = 7, ts = "2024-01-01 00:00:59" }]
expect.s.late = [{ id = 7 }]
[[test.step]]
end = true
expect.out = [{ gmv = 1 }, { gmv = 6 }]
)");
}

TEST_CASE("a test's clock fires timers") {
  passes(job_with("window", totals + "\ntime = 'processing'", live_orders) + R"(
[[test]]
clock = "2024-06-01 12:00:30"
[[test.step]]
input.in = [{ ts = "2024-01-01 00:00:00", money = 1 }]
advance = "29s"
expect.s = []
[[test.step]]
advance = "1s"
expect.s = [{ window_start = "2024-06-01 12:00:00", gmv = 1 }]
)");
}

TEST_CASE("a silent partition holds windows until its idle_timeout") {
  passes(job_with("window", totals, live_orders + "idle_timeout = '10s'\n") + R"(
[[test]]
[[test.step]]
partition = "slow"
input.in = [{ ts = "2024-01-01 00:00:01", money = 1 }]
advance = "5s"
[[test.step]]
partition = "fast"
input.in = [{ ts = "2024-01-01 00:01:30", money = 2 }]
expect.s = []
[[test.step]]
advance = "5s"
expect.s = [{ gmv = 1 }]
)");
}

TEST_CASE("input as text goes through the source's format, bad rows included") {
  const std::string test = R"(
[[test]]
input.in = """
shop,id,ts,money
a,1,2024-01-01 00:00:00,1
b,x,2024-01-01 00:00:00,2
"""
expect.in = [{ id = 1, shop = "a" }]
expect.'in.rejected' = [{ origin = "in:3" }]
)";
  const std::string handled = "[sink.bad]\ninput = 'in.rejected'\ntype = 'discard'\n";
  passes(orders + printed("in") + handled + test);
  CHECK(has(results_of(orders + printed("in") + test).report, "the job failed: source 'in': in:3: "));
}

TEST_CASE("updates are expected by their _op") {
  passes(job_with("dedup", "key = 'shop'\nkeep = 'last'\nemit = 'changes'") +
         replaced(two_orders, "\"b\"", "'a'") + R"(ordered = true
expect.s = [{ _op = "insert", id = 1 }, { _op = "update_before", id = 1 }, { _op = "update_after", id = 2 }]
)");
}

TEST_CASE("a failure shows the rows that differ") {
  const TestResults results =
      results_of(per_minute + two_orders +
                 "name = 'totals'\nexpect.s = [{ shop = 'a', gmv = 1.5 }, { shop = 'b', gmv = 0 }]");
  CHECK(results.failed == 1);
  CHECK(results.report ==
        "FAIL  totals\n"
        "  sales.toml:20: s: 1 missing (-), 1 unexpected (+)\n"
        "      shop  gmv\n"
        "      \"a\"   1.50\n"
        "    - \"b\"   0.00\n"
        "    + \"b\"   NULL\n"
        "0 passed, 1 failed\n");
}

TEST_CASE("order counts only when asked, and repeats always do") {
  const std::string reversed = per_minute + two_orders + "expect.s = [{ shop = 'b' }, { shop = 'a' }]\n";
  passes(reversed);
  CHECK(results_of(reversed + "ordered = true").failed == 1);
  CHECK(results_of(replaced(reversed, "{ shop = 'a' }", "{ shop = 'a' }, { shop = 'a' }")).failed == 1);
  CHECK(results_of(per_minute + two_orders + "expect.s = []").failed == 1);
}

TEST_CASE("faults in a test are reported with their place, and nothing runs") {
  auto refused = [](const std::string& test, const std::string& words) {
    const TestResults results = results_of(per_minute + test);
    CHECK_MESSAGE(has(results.errors, words), results.errors);
    CHECK(results.passed + results.failed == 0);
  };
  refused("", "no tests");
  refused(two_orders, "expects nothing");
  refused(two_orders + "expect.s = [{ gvm = 1 }]", "sales.toml:19:15: error: unknown column 'gvm'");
  refused(two_orders + "expect.s = [{ gmv = 1.499 }]", "more places");
  refused(two_orders + "expect.s = [[1]]", "all 4 values");
  refused(two_orders + "expect.outt = []", "did you mean 'out'?");
  refused("[[test]]\ninput.s = []\nexpect.s = []", "not a source");
  refused("[[test]]\ninput.in = [{ id = 1 }]\nexpect.s = []", "event time");
  refused("[[test]]\ninput.in = [{ ts = 'noon' }]\nexpect.s = []", "column 'ts'");
  refused("[[test]]\nstep = [{ end = true }, { input.in = [], expect.s = [] }]", "already ended");
}

TEST_CASE("tests may be in a file beside the job") {
  const auto folder = std::filesystem::temp_directory_path() / ("weir-job-tests-" + std::to_string(getpid()));
  std::filesystem::create_directories(folder);
  std::ofstream(folder / "sales.test.toml") << two_orders << "expect.s = [{ gmv = 1.5 }, { gmv = {} }]";
  const TestResults results =
      run_job_tests(sound(JobText{.toml = per_minute, .path = folder / "sales.toml"}));
  std::filesystem::remove_all(folder);
  CHECK_MESSAGE(results.passed == 1, results.errors, results.report);
}

}  // namespace
}  // namespace weir::test
