#include "cli/command.hpp"

#include <fmt/core.h>

#include <cerrno>
#include <charconv>
#include <cstdio>

#include "dsl/compile.hpp"
#include "runtime/descriptor.hpp"

namespace weir {

Exit exit_for(const Outcome& outcome) {
  if (outcome.ok()) return Exit::done;
  return outcome.kind == Outcome::Kind::refused ? Exit::bad_usage : Exit::failed;
}

std::vector<std::string> Arguments::list(const std::string& name) const {
  return has(name) ? values_.at(name) : std::vector<std::string>{};
}

std::string Arguments::text(const std::string& name) const {
  return has(name) ? values_.at(name).back() : std::string{};
}

std::optional<int> Arguments::count(const std::string& name, int most) const {
  if (!has(name)) return std::nullopt;
  std::string given = text(name);
  int number = 0;
  auto [end, error] = std::from_chars(given.data(), given.data() + given.size(), number);
  if (error != std::errc{} || end != given.data() + given.size() || number < 1 || number > most) {
    throw UsageError(fmt::format("{} takes a whole number from 1 to {}, not '{}'", name, most, given));
  }
  return number;
}

std::map<std::string, std::string> Arguments::pairs(const std::string& name) const {
  std::map<std::string, std::string> found;
  for (const std::string& pair : list(name)) {
    std::size_t equals = pair.find('=');
    // The value is left out of the message, since it may be a secret.
    if (equals == 0 || equals == std::string::npos) throw UsageError(name + " takes NAME=VALUE");
    found[pair.substr(0, equals)] = pair.substr(equals + 1);
  }
  return found;
}

Option job_operand() {
  return {"JOB", "", "The job file", Option::Occurs::required, Option::Offers::job_files};
}

Option set_option() {
  return {"--set", "NAME=VALUE", "Fill ${NAME} in the job file, ahead of the environment",
          Option::Occurs::repeated};
}

Option node_option() {
  return {"--node", "NAME=HOST:PORT", "Spread the job over this node too", Option::Occurs::repeated};
}

Option log_format_option() {
  return {.name = "--log-format",
          .value = "FORMAT",
          .help = "How standard error is written",
          .choices = {"plain", "json"}};
}

LogFormat log_format_from(const Arguments& arguments) {
  return arguments.text("--log-format") == "json" ? LogFormat::json : LogFormat::plain;
}

JobText job_text_from(const Arguments& arguments) {
  std::string path = arguments.text("JOB");
  if (path.empty()) throw UsageError("the name of the job file is empty");
  return {.path = std::filesystem::absolute(path),
          .variables = arguments.pairs("--set"),
          .nodes = arguments.pairs("--node"),
          .print = arguments.text("--print")};
}

PlanPtr compile_or_report(const JobText& text) {
  Compiled compiled = compile_file(text);
  if (!compiled.plan) print_remark(compiled.report);
  return compiled.plan;
}

void print_result(std::string_view text) {
  bool written = std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0;
  if (!written && errno != EPIPE) fail_on_file("write to", "standard output");
}

void print_remark(std::string_view text) {
  std::string line(text);
  if (!line.ends_with('\n')) line += '\n';
  std::fwrite(line.data(), 1, line.size(), stderr);
}

}  // namespace weir
