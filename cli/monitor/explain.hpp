// The answer to "why is there no output?".
#pragma once

#include <string>
#include <vector>

#include "cli/monitor/monitor.hpp"

namespace weir {

/// One sentence on what the job's next result is waiting for. Holds no secret.
std::string explain(const Reading& reading);

/// The sources that a step's rows come from, in the plan's order.
std::vector<std::size_t> sources_of(const Plan& plan, std::size_t step);

}  // namespace weir
