// One `weir run`, from the job file to the exit status.
#pragma once

#include "cli/admin/access.hpp"
#include "cli/command.hpp"
#include "cli/run/console.hpp"

namespace weir {

struct RunOptions {
  /// As the command line gave it. Each reload reads the file again with the same values.
  JobText text;
  LaunchOptions launch;
  bool watch = false;
  std::optional<AdminAccess> admin;
  Verbosity verbosity = Verbosity::normal;
  LogFormat log_format = LogFormat::plain;
};

Exit run_session(const RunOptions& options);

}  // namespace weir
