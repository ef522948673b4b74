// The [[test]] tables of a file, with their keys checked. Their rows are left as TOML, since only the
// runtime can read values.
#pragma once

#include <vector>

#include "dsl/keys/read_keys.hpp"

namespace weir {

struct TestTable {
  struct Step {
    Declaration keys;
    const Node* table;
  };
  Declaration keys;
  std::vector<Step> steps;
};

/// `tests` is the document's member "test", and must outlive the result.
std::vector<TestTable> read_tests(const Node& tests, const KeyReading& reading);

}  // namespace weir
