// The answer to "why is there no output?".
#pragma once

#include <string>

#include "cli/monitor/monitor.hpp"

namespace weir {

/// One sentence on what the job's next result is waiting for. Holds no secret.
std::string explain(const Reading& reading);

}  // namespace weir
