// Random input for the tests of keyed steps.
#pragma once

#include <algorithm>
#include <random>
#include <string>
#include <vector>

#include "tests/support/step_driver.hpp"

namespace weir::test {

inline const std::string event_columns =
    R"("id int", "ts timestamp", "user int", "tag string", "amount int")";
enum EventColumn : std::uint8_t { id_column, ts_column, user_column, tag_column, amount_column };

inline std::int64_t number(const StreamRow& row, std::size_t column) {
  return std::get<std::int64_t>(row.values[column]);
}

/// Times are in seconds.
inline StreamRow event(std::int64_t id, Micros time, std::int64_t user, std::int64_t amount = 1) {
  return {{id, Timestamp{time * second}, user, std::string("a"), amount}, time * second};
}

enum class Partitions : std::uint8_t { one, one_or_two };

/// Whole seconds, so that ties and exact boundaries are common. The seed also chooses the number of keys, the
/// disorder, and the watermark's delay, which may be endless.
inline std::vector<StreamRow> random_events(std::uint64_t seed, Partitions partitions = Partitions::one) {
  std::mt19937_64 random(seed * 977 + 5);
  auto below = [&](std::uint64_t limit) { return static_cast<std::int64_t>(random() % limit); };
  std::uint64_t users = 1 + below(12);
  std::uint64_t disorder = std::vector<std::uint64_t>{1, 6, 30, 600}[below(4)];
  std::size_t count = 20 + below(130);
  std::size_t split = partitions == Partitions::one || below(2) == 0 ? count : count / 2;
  std::vector<StreamRow> rows;
  Micros time = 0;
  for (std::size_t i = 0; i < count; ++i) {
    time = i == 0 || i == split ? -50 : time + below(4) + (below(30) == 0 ? 40 : 0);
    StreamRow row = event(static_cast<std::int64_t>(i), time - below(disorder), below(users), below(10));
    if (below(15) == 0) row.values[user_column] = {};
    row.values[tag_column] = below(10) == 0 ? Value{} : std::string(below(3) * 12, 'x');
    rows.push_back(std::move(row));
  }
  if (std::int64_t delay = below(4); delay < 3) {
    assign_watermarks(std::span(rows).first(split), delay * 4 * second);
    assign_watermarks(std::span(rows).subspan(split), delay * 4 * second);
  }
  return rows;
}

/// An updating stream, in which some rows are replaced or removed later.
inline std::vector<StreamRow> random_changes(std::uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<StreamRow> live;
  std::vector<StreamRow> changes;
  for (StreamRow row : random_events(seed)) {
    row.watermark = start_of_time;
    while (!live.empty() && row.change == Change::insert && random() % 5 < 2) {
      std::swap(live[random() % live.size()], live.back());
      changes.push_back(live.back());
      live.pop_back();
      changes.back().change = random() % 2 == 0 ? Change::remove : Change::update_before;
      if (changes.back().change == Change::update_before) row.change = Change::update_after;
    }
    changes.push_back(row);
    live.push_back(row);
  }
  return changes;
}

/// Makes the stream `changes`, for steps that are to be fed an updating input.
inline const std::string updating_input = R"(
[dedup.changes]
input = "in"
key = ["id"]
keep = "last"
emit = "changes"
)";

inline PlanPtr plan_of(const std::string& steps) { return plan_around(event_columns, steps); }

using Texts = std::vector<std::string>;

}  // namespace weir::test
