// A command is data: its options and a function. The parser, the help, the manual page and the shell
// completions are all made from `all_commands`, so they can't disagree.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "actors/job.hpp"
#include "cli/run/console.hpp"
#include "dsl/plan.hpp"

namespace weir {

enum class Exit : std::uint8_t { done = 0, failed = 1, bad_usage = 2 };

Exit exit_for(const Outcome& outcome);

/// The command line is the user's to mend.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Option {
  enum class Occurs : std::uint8_t { optional, required, repeated };
  /// What a shell offers for the value.
  enum class Offers : std::uint8_t { nothing, files, job_files };

  /// "--set", or "JOB" for an operand.
  std::string name;
  /// The value's name in the help. Empty for a flag and for an operand.
  std::string value;
  std::string help;
  Occurs occurs = Occurs::optional;
  Offers offers = Offers::nothing;
  /// If there are any, the only values allowed.
  std::vector<std::string> choices;

  bool is_operand() const { return !name.starts_with("-"); }
};

/// What the user gave, by Option::name.
class Arguments {
 public:
  void set(const std::string& name, std::vector<std::string> values) { values_[name] = std::move(values); }

  bool has(const std::string& name) const { return values_.contains(name); }
  /// An absent option reads as empty.
  std::string text(const std::string& name) const;
  std::vector<std::string> list(const std::string& name) const;
  /// Throws UsageError unless the value is from 1 to `most`.
  std::optional<int> count(const std::string& name, int most) const;
  /// Values of the form NAME=VALUE. Throws UsageError.
  std::map<std::string, std::string> pairs(const std::string& name) const;

 private:
  std::map<std::string, std::vector<std::string>> values_;
};

struct Command {
  std::string name;
  std::string summary;
  std::vector<Option> options;
  /// May throw UsageError, or any other exception for a failure.
  Exit (*run)(const Arguments&) = nullptr;
};

inline constexpr const char* tagline = "windows and de-duplication for streams and files";

const std::vector<Command>& all_commands();

/// Parses, runs the command and reports what it throws.
Exit run_command_line(int count, const char* const* words);

// For commands to share.

Option job_operand();
Option set_option();
Option node_option();
Option log_format_option();
LogFormat log_format_from(const Arguments& arguments);
/// The job's path, --set, and whichever of --node and --print the command has. The file is not read.
JobText job_text_from(const Arguments& arguments);
/// Null after printing the job's errors.
PlanPtr compile_or_report(const JobText& text);
/// Writes a command's result. Throws Failure if it can't, unless the reader has merely gone.
void print_result(std::string_view text);
/// Writes to standard error, with a last newline.
void print_remark(std::string_view text);

}  // namespace weir
