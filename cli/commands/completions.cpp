// Shell completions, written from the list of commands.
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include "cli/command.hpp"

namespace weir {
namespace {

using Offers = Option::Offers;

std::string bash_reply(const Option& option) {
  if (option.offers == Offers::nothing) return fmt::format("words='{}'", absl::StrJoin(option.choices, " "));
  return fmt::format("files='{}'", option.offers == Offers::job_files ? "*.toml" : "*");
}

std::string bash() {
  std::string names;
  std::string cases;
  for (const Command& command : all_commands()) {
    names += command.name + " ";
    std::string flags;
    std::string operand;
    for (const Option& option : command.options) {
      if (option.is_operand()) {
        operand = fmt::format("    {}:*) {} ;;\n", command.name, bash_reply(option));
        continue;
      }
      flags += option.name + " ";
      if (option.value.empty()) continue;
      cases += fmt::format("    {}:{}:*) {} ;;\n", command.name, option.name, bash_reply(option));
    }
    cases += fmt::format("    {}:*:-*) words='{}--help' ;;\n{}", command.name, flags, operand);
  }
  return fmt::format(R"sh(_weir() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} command=${{COMP_WORDS[1]}} words='' files=''
  ((COMP_CWORD > 1)) || command=''
  case $command:${{COMP_WORDS[COMP_CWORD - 1]}}:$word in
    :*) words='{}--help --version' ;;
{}  esac
  if [[ $files ]]; then
    compopt -o filenames 2>/dev/null
    mapfile -t COMPREPLY < <(compgen -o plusdirs -f -X "!$files" -- "$word")
  else
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
  fi
}}
complete -F _weir weir
)sh",
                     names, cases);
}

/// For use inside single quotes, as part of a specification of _arguments or _describe.
std::string zsh_text(const std::string& text) {
  return absl::StrReplaceAll(text, {{"'", R"('\'')"}, {"[", R"(\[)"}, {"]", R"(\])"}, {":", R"(\:)"}});
}

std::string zsh_specification(const Option& option) {
  std::string action = option.choices.empty() ? " " : "(" + absl::StrJoin(option.choices, " ") + ")";
  if (option.offers != Offers::nothing)
    action = option.offers == Offers::files ? "_files" : "_files -g \"*.toml\"";
  if (option.is_operand()) return fmt::format(":{}:{}", option.name, action);
  return fmt::format("{}{}[{}]{}", option.occurs == Option::Occurs::repeated ? "*" : "", option.name,
                     zsh_text(option.help),
                     option.value.empty() ? "" : fmt::format(":{}:{}", zsh_text(option.value), action));
}

std::string zsh() {
  std::string names;
  std::string cases;
  for (const Command& command : all_commands()) {
    names += fmt::format("    '{}:{}'\n", command.name, zsh_text(command.summary));
    cases += fmt::format("  {}) _arguments '--help[Print the options]'", command.name);
    for (const Option& option : command.options)
      cases += fmt::format(" \\\n    '{}'", zsh_specification(option));
    cases += " ;;\n";
  }
  return fmt::format(R"sh(#compdef weir
if ((CURRENT == 2)); then
  local -a names=(
{}  )
  _describe command names
  return
fi
shift words
((CURRENT--))
case $words[1] in
{}esac
)sh",
                     names, cases);
}

std::string fish_text(const std::string& text) { return absl::StrReplaceAll(text, {{"'", R"(\')"}}); }

std::string fish() {
  std::string script = "complete -c weir -f\n";
  for (const Command& command : all_commands()) {
    script += fmt::format("complete -c weir -n __fish_use_subcommand -a {} -d '{}'\n", command.name,
                          fish_text(command.summary));
    for (const Option& option : command.options) {
      script += fmt::format("complete -c weir -n '__fish_seen_subcommand_from {}'", command.name);
      if (!option.is_operand()) {
        script += fmt::format(" -l {} -d '{}'", option.name.substr(2), fish_text(option.help));
      }
      if (!option.value.empty()) script += option.offers == Offers::nothing ? " -x" : " -r";
      if (option.offers != Offers::nothing) script += " -F";
      if (!option.choices.empty()) script += fmt::format(" -a '{}'", absl::StrJoin(option.choices, " "));
      script += '\n';
    }
  }
  return script;
}

Exit completions(const Arguments& arguments) {
  std::string shell = arguments.text("SHELL");
  print_result(shell == "bash" ? bash() : shell == "zsh" ? zsh() : fish());
  return Exit::done;
}

}  // namespace

Command completions_command() {
  Option shell = {.name = "SHELL",
                  .help = "The shell to write for",
                  .occurs = Option::Occurs::required,
                  .choices = {"bash", "zsh", "fish"}};
  return {"completions", "Print a completion script for a shell", {shell}, completions};
}

}  // namespace weir
