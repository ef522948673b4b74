// Holds one TOML table against its section of the key table.
#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "dsl/declaration.hpp"
#include "dsl/keys/key.hpp"
#include "dsl/toml/node.hpp"
#include "dsl/variables.hpp"

namespace weir {

struct KeyReading {
  /// Where relative paths start.
  std::filesystem::path folder;
  Variables& variables;
  Diagnostics& diagnostics;
};

/// Reports every key that is unknown, missing or of the wrong kind, and fills in defaults.
Declaration read_keys(const Section& section, const Node& table, const KeyReading& reading);

}  // namespace weir
