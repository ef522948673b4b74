#include "cli/control/client.hpp"

#include <fmt/core.h>

namespace weir {

Reply ask(const std::filesystem::path& job_file, std::optional<int> pid, const Request& request) {
  std::vector<ControlFolder::Run> runs = ControlFolder(job_file).connect();
  std::erase_if(runs, [&](const ControlFolder::Run& run) { return pid && run.pid != *pid; });
  if (runs.empty()) {
    throw Failure(fmt::format("{} is not running{}{}", job_file.string(),
                              pid ? fmt::format(" as process {}", *pid) : "",
                              std::filesystem::exists(job_file) ? "" : ", and there is no such file"));
  }
  if (runs.size() > 1) {
    std::string choices;
    for (const ControlFolder::Run& run : runs)
      choices += fmt::format("{}--pid {}", choices.empty() ? "" : " or ", run.pid);
    throw UsageError(fmt::format("{} is running {} times; add {}", job_file.string(), runs.size(), choices));
  }
  send_request(runs.front().connection, request);
  std::optional<Reply> reply = receive_reply(runs.front().connection);
  if (!reply) throw Failure("the job ended before it answered");
  return *reply;
}

}  // namespace weir
