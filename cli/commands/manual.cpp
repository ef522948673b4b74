// The manual page, written from the list of commands.
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include "cli/command.hpp"

namespace weir {
namespace {

constexpr const char* opening = R"(.SH SYNOPSIS
.B weir
.I COMMAND
.RI [ OPTIONS ]
.SH DESCRIPTION
.B weir
runs a job: a TOML file of sources, windows, de-duplication steps and sinks.
Standard output carries results only.
Logs, progress and the closing summary go to standard error.
.SH COMMANDS
)";

constexpr const char* closing = R"(.SH SIGNALS
.TP
.B SIGHUP
Reload the job file.
.TP
.BR SIGINT ", " SIGTERM
Stop.
A job with a state folder takes a checkpoint first, and the next run goes on from it.
Without one, a live job emits what is open, and a bounded job fails with its output untouched.
A second signal aborts at once.
.SH EXIT STATUS
.TP
.B 0
Done, or stopped on request.
.TP
.B 1
Failed while running.
.TP
.B 2
A bad job file or command line.
.SH ENVIRONMENT
.TP
.B WEIR_ADMIN_TOKEN
The token that
.B \-\-admin
asks for.
It is required beyond loopback.
.TP
.B WEIR_CONTROL_DIR
The folder of control sockets, in place of
.IR /tmp/weir\-UID .
.SH EXAMPLES
.nf
weir init orders.csv > orders.toml
weir run orders.toml
.fi
.SH SEE ALSO
The reference is in
.IR share/doc/weir ,
and example jobs are in
.IR share/weir/jobs ,
under the prefix that weir is installed in.
)";

std::string roff(const std::string& text) { return absl::StrReplaceAll(text, {{"\\", "\\e"}, {"-", "\\-"}}); }

std::string section_of(const Command& command) {
  std::string operands;
  std::string entries;
  for (const Option& option : command.options) {
    if (option.is_operand()) operands += " " + option.name;
    std::string value = option.choices.empty() ? option.value : absl::StrJoin(option.choices, "|");
    entries += fmt::format(".TP\n\\fB{}\\fR{}\n{}.{}\n", roff(option.name),
                           value.empty() ? "" : " \\fI" + value + "\\fR", roff(option.help),
                           option.occurs == Option::Occurs::repeated ? "\nMay be repeated." : "");
  }
  return fmt::format(".SS weir {}{}\n{}.\n{}", command.name, operands, roff(command.summary), entries);
}

Exit manual(const Arguments& /*arguments*/) {
  std::string page = fmt::format(".TH WEIR 1 \"\" \"weir {}\" \"User Commands\"\n.SH NAME\nweir \\- {}\n{}",
                                 WEIR_VERSION, tagline, opening);
  for (const Command& command : all_commands()) page += section_of(command);
  print_result(page + closing);
  return Exit::done;
}

}  // namespace

Command manual_command() { return {"manual", "Print the manual page, to read with man -l -", {}, manual}; }

}  // namespace weir
