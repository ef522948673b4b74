#include "dsl/test_tables.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace weir {
namespace {

bool list_of_tables(const Node& node, std::string_view header, Diagnostics& diagnostics) {
  auto is_table = [](const Node& item) { return item.kind == Node::Kind::table; };
  if (node.kind == Node::Kind::array && std::all_of(node.children.begin(), node.children.end(), is_table))
    return true;
  diagnostics.error(node.key.place, fmt::format("'{}' must be a list of tables", header),
                    fmt::format("start each with [[{}]], in double brackets", header));
  return false;
}

}  // namespace

std::vector<TestTable> read_tests(const Node& tests, const KeyReading& reading) {
  std::vector<TestTable> tables;
  if (!list_of_tables(tests, "test", reading.diagnostics)) return tables;
  for (const Node& table : tests.children) {
    TestTable& test = tables.emplace_back(TestTable{read_keys(test_section(), table, reading)});
    test.keys.place = table.place;
    const Node* steps = table.find("step");
    if (!steps) {
      test.steps.push_back({test.keys, &table});
      if (!test.keys.given("end")) test.steps[0].keys.settings.set("end", true);
    } else if (list_of_tables(*steps, "test.step", reading.diagnostics)) {
      for (const Node& step : steps->children)
        test.steps.push_back({read_keys(test_step_section(), step, reading), &step});
      for (const Key& key : test_step_section().keys) {
        if (!table.find(key.name)) continue;
        test.keys.error(key.name,
                        fmt::format("this test has steps, so '{}' belongs in one of them", key.name),
                        "put the line [[test.step]] above it");
      }
    }
  }
  return tables;
}

}  // namespace weir
