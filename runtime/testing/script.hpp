// A test with its streams resolved and its values read.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dsl/plan.hpp"
#include "dsl/test_tables.hpp"

namespace weir {

struct Feed {
  std::size_t source = 0;
  std::string partition;
  std::vector<Row> rows;
  /// In place of `rows`.
  std::optional<std::string> text;
};

struct Expectation {
  StreamRef stream;
  int line = 0;
  bool ordered = false;
  /// The columns that are compared, as indexes into `shown_fields` of the stream.
  std::vector<std::size_t> columns;
  /// With a value for each of `shown_fields`.
  std::vector<Row> rows;
};

/// Its parts happen in this order.
struct Action {
  std::vector<Feed> feeds;
  Micros advance = 0;
  bool restart = false;
  bool end = false;
  std::vector<Expectation> expectations;
};

struct Script {
  std::string name;
  Micros clock = 0;
  std::vector<Action> actions;
};

/// What a sink would print: `_op` if the stream updates, then its fields.
std::vector<Field> shown_fields(const Plan& plan, StreamRef stream);

/// Reports each fault. The script can be run only if there was none.
Script read_script(TestTable& test, const Plan& plan, Diagnostics& diagnostics);

}  // namespace weir
