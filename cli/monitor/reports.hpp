// One reading, written for each kind of reader.
#pragma once

#include <string>

#include "cli/json.hpp"
#include "cli/monitor/monitor.hpp"

namespace weir {

/// For `weir status`.
std::string status_text(const Reading& reading);
/// For `weir status --json` and /status.
Json status_json(const Reading& reading);
/// In Prometheus's text format.
std::string metrics_text(const Reading& reading);

}  // namespace weir
