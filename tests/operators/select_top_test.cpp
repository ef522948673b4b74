#include <map>
#include <tuple>

#include "tests/operators/events.hpp"

namespace weir::test {
namespace {

BatchPtr batch_for(const Step& step, std::span<const StreamRow> rows) {
  std::vector<Row> values;
  auto changes = make_column(Type::integer());
  for (const StreamRow& row : rows) {
    values.push_back(row.values);
    changes->append(static_cast<std::int64_t>(row.change));
  }
  Batch batch = batch_of(step.input.fields, values);
  batch.times = batch.columns[ts_column];
  if (step.input.updating) batch.changes = changes;
  return share(batch);
}

/// Its input is window_start, window_end, user, tag and total.
PlanPtr top_plan(const std::string& window_keys) {
  return plan_of(R"(
[top.out]
input = "totals"
key = ["tag"]
by = ["total / 2 DESC"]
count = 2
[window.totals]
input = "in"
type = "tumble"
size = "1m"
key = ["user", "tag"]
aggregate = ["sum(amount) AS total"]
)" + window_keys);
}

StreamRow result_for(const StreamRow& row) {
  Micros start = (row.time + hour) / minute * minute - hour;
  Value total = number(row, amount_column) == 0 ? Value{} : row.values[amount_column];
  return {
      {Timestamp{start}, Timestamp{start + minute}, row.values[user_column], row.values[tag_column], total},
      start + minute - 1,
      start_of_time,
      row.change};
}

Texts naive_top(std::span<const StreamRow> results) {
  std::map<std::string, std::vector<Row>> groups;
  for (const StreamRow& row : results) {
    std::vector<Row>& group = groups[text_of({row.values[0], row.values[3]})];
    if (retracts(row.change)) {
      group.erase(std::find(group.begin(), group.end(), row.values));
    } else {
      group.push_back(row.values);
    }
  }
  auto order = [](const Row& row) {
    auto or_lowest = [](const Value& value) {
      return value.index() == 0 ? -1 : std::get<std::int64_t>(value);
    };
    return std::pair(-or_lowest(row[4]), or_lowest(row[2]));
  };
  Texts texts;
  for (auto& entry : groups) {
    std::vector<Row>& group = entry.second;
    std::sort(group.begin(), group.end(), [&](const Row& a, const Row& b) { return order(a) < order(b); });
    for (std::size_t i = 0; i < std::min<std::size_t>(2, group.size()); ++i)
      texts.push_back(text_of(group[i]) + "|" + std::to_string(i + 1));
  }
  return sorted(texts);
}

}  // namespace

TEST_CASE("select shares plain columns, and computes only used outputs of kept rows") {
  StepRef step = step_named(plan_of(R"(
[select.picked]
input = "in"
where = "amount < 5"
columns = ["tag", "amount * 2305843009213693951 AS large", "id + 9223372036854775807 AS unread"]
[select.out]
input = "picked"
columns = ["tag", "large"])"),
                            "picked");
  BatchPtr input = batch_for(*step, std::vector{event(1, 0, 7, 9), event(2, 1, 7, 2), event(3, 2, 7, 0)});
  BatchPtr output = make_transform(step)->apply(input, 0);
  CHECK(output->columns[0] == input->columns[tag_column]);
  CHECK(output->times == input->times);
  CHECK(output->columns[2] == nullptr);
  CHECK(*output->selection == Selection{1, 2});
  CHECK(text_of({output->columns[1]->get(1), output->columns[1]->get(2)}) == "4611686018427387902|0");
  CHECK(make_transform(step)->apply(batch_for(*step, std::vector{event(1, 0, 7, 9)}), 0) == nullptr);
}

TEST_CASE("a select that mostly computes gathers the rest of each kept row") {
  StepRef step = step_named(plan_of(R"(
[select.out]
input = "in"
where = "amount < 5"
columns = ["amount", "amount + 1 AS next", "amount * 2 AS twice"])"),
                            "out");
  BatchPtr input = batch_for(*step, std::vector{event(1, 0, 7, 9), event(2, 1, 7, 2), event(3, 2, 7, 0)});
  BatchPtr output = make_transform(step)->apply(input, 0);
  REQUIRE((output->slots == 2 && !output->selection));
  CHECK(text_of(rows_of(*output)[0]) == "2|3|4");
  CHECK(text_of(rows_of(*output)[1]) == "0|1|0");
  CHECK(output->times->get(1) == input->times->get(2));
}

TEST_CASE("a filter leaves no half of an update alone") {
  StepRef step = step_named(
      plan_of(updating_input + "[select.out]\ninput = \"changes\"\nwhere = \"amount < 6\""), "out");
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    CAPTURE(seed);
    std::vector<StreamRow> rows = random_changes(seed);
    BatchPtr batch = make_transform(step)->apply(batch_for(*step, rows), 0);
    std::vector<StreamRow> expected;
    auto passes = [&](std::size_t i) { return number(rows[i], amount_column) < 6; };
    for (std::size_t i = 0; i < rows.size(); ++i) {
      if (!passes(i)) continue;
      StreamRow& row = expected.emplace_back(rows[i]);
      if (row.change == Change::update_before && !passes(i + 1)) row.change = Change::remove;
      if (row.change == Change::update_after && !passes(i - 1)) row.change = Change::insert;
    }
    std::vector<StreamRow> output;
    for (const Row& values : rows_of(*batch))
      output.push_back({values, 0, 0, batch->change(batch->slot(output.size()))});
    REQUIRE(texts_of(output) == texts_of(expected));
  }
}

TEST_CASE("top equals a sort of each group, on final rows and on changes") {
  for (bool updating : {false, true}) {
    PlanPtr plan = top_plan(updating ? "early = \"1s\"" : "");
    for (std::uint64_t seed = 0; seed < 50; ++seed) {
      CAPTURE(updating);
      CAPTURE(seed);
      std::vector<StreamRow> results;
      for (const StreamRow& row : updating ? random_changes(seed) : random_events(seed))
        results.push_back(result_for(row));
      Micros least = end_of_time;
      for (auto row = results.rbegin(); row != results.rend(); ++row)
        row->watermark = least = std::min(least, row->time);
      StepDriver driver(plan, "out", DriverOptions::from_seed(seed));
      driver.feed(results);
      driver.finish();
      REQUIRE(applied(driver.output) == naive_top(results));
    }
  }
}

TEST_CASE("top emits a window when the watermark reaches its end") {
  StepDriver driver(top_plan(""), "out");
  driver.feed(std::vector{result_for(event(1, 0, 7, 3)), result_for(event(1, 0, 8, 4))});
  driver.advance(minute - 1);
  CHECK(driver.output.empty());
  driver.advance(minute);
  CHECK(texts_of(driver.output) == Texts{"0|60000000|8|a|4|1", "0|60000000|7|a|3|2"});
  CHECK(driver.stats().state_bytes == 0);
}

TEST_CASE("top deletes the ranks that change before it inserts them") {
  StepDriver driver(top_plan("allowed_lateness = \"1m\""), "out");
  driver.feed(result_for(event(1, 0, 7, 3)));
  driver.advance(minute - 1);
  driver.feed(result_for(event(1, 0, 8, 4)));
  CHECK(texts_of(driver.output) ==
        Texts{"0|60000000|7|a|3|1", "delete 0|60000000|7|a|3|1", "0|60000000|8|a|4|1", "0|60000000|7|a|3|2"});
  driver.advance(minute);
  CHECK(driver.stats().live_keys == 0);
}

}  // namespace weir::test
