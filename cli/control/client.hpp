// The asking end of the control socket.
#pragma once

#include "cli/control/protocol.hpp"

namespace weir {

/// Returns when the job has answered, and after a stop when its process has ended. `pid` chooses among
/// several runs of the file. Throws Failure if there is no such run.
Reply ask(const std::filesystem::path& job_file, std::optional<int> pid, const Request& request);

}  // namespace weir
