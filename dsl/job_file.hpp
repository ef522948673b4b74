// The top level of a job file: which tables there are, each read against the key table.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "dsl/keys/read_keys.hpp"

namespace weir {

struct JobFile {
  Declaration job;
  /// Name to host:port.
  std::map<std::string, std::string> nodes;
  /// In file order, with unique names.
  std::vector<Declaration> steps;
  /// Some table could not be read as a step, so a stream may seem to be missing or unread when it is not.
  bool incomplete = false;
  /// Names that were given to several steps.
  std::set<std::string> ambiguous;
};

JobFile read_job(const Node& document, const KeyReading& reading);

}  // namespace weir
