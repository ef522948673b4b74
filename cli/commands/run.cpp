#include "cli/command.hpp"
#include "cli/run/session.hpp"
#include "dsl/limits.hpp"

namespace weir {
namespace {

constexpr int most_batch_rows = 1 << 24;

Exit run(const Arguments& arguments) {
  RunOptions options;
  options.text = job_text_from(arguments);
  options.launch.parallelism = arguments.count("--parallelism", limits::parallelism);
  options.launch.batch_rows = arguments.count("--batch-rows", most_batch_rows);
  options.launch.fresh = arguments.has("--fresh");
  for (const std::string& step : arguments.list("--reset")) options.launch.reset.insert(step);
  options.watch = arguments.has("--watch");
  if (arguments.has("--admin-host") && !arguments.has("--admin"))
    throw UsageError("--admin-host needs --admin");
  if (arguments.has("--admin"))
    options.admin = admin_access_from(arguments.text("--admin"), arguments.list("--admin-host"));
  if (arguments.has("--quiet")) options.verbosity = Verbosity::quiet;
  options.log_format = log_format_from(arguments);
  return run_session(options);
}

}  // namespace

Command run_command() {
  using Occurs = Option::Occurs;
  return {"run",
          "Run a job, going on from its last checkpoint if it has one",
          {job_operand(),
           set_option(),
           {"--parallelism", "N", "Actors for each keyed step, in place of [job] parallelism"},
           {"--batch-rows", "N", "The most rows in a batch; results don't depend on it"},
           {"--quiet", "", "Report only errors and the counts of late or skipped rows"},
           {"--fresh", "", "Discard saved state and start over"},
           {"--reset", "STEP", "Discard one step's saved state", Occurs::repeated},
           {"--watch", "", "Reload whenever the job file changes"},
           {"--print", "STEP", "Show this step's rows in place of the sinks, and keep no state"},
           {"--admin", "[HOST:]PORT", "Serve the live page, /status, /metrics and /healthz"},
           {"--admin-host", "NAME", "Let --admin answer under this host name too", Occurs::repeated},
           node_option(),
           log_format_option()},
          run};
}

}  // namespace weir
