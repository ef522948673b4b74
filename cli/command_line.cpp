// The only file that includes CLI11, which is slow to compile.
#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "cli/command.hpp"
#include "dsl/suggest.hpp"

namespace weir {
namespace {

void declare(CLI::App& parser, const Option& option) {
  if (option.value.empty() && !option.is_operand()) {
    parser.add_flag(option.name, option.help)->disable_flag_override();
    return;
  }
  CLI::Option* declared = parser.add_option(option.name, CLI::callback_t{}, option.help);
  declared->required(option.occurs == Option::Occurs::required);
  declared->multi_option_policy(option.occurs == Option::Occurs::repeated ? CLI::MultiOptionPolicy::TakeAll
                                                                          : CLI::MultiOptionPolicy::TakeLast);
  declared->type_name(option.choices.empty() ? option.value : CLI::detail::join(option.choices, "|"));
}

/// The message for a word that is none of `names`.
std::string unknown(const std::string& what, const std::string& word, const std::vector<std::string>& names) {
  std::string hint = did_you_mean(word, names);
  return "unknown " + what + " '" + word + "'" + (hint.empty() ? "" : "; " + hint);
}

Arguments arguments_of(const CLI::App& parser, const Command& command) {
  std::vector<std::string> names;
  for (const Option& option : command.options) {
    if (!option.is_operand()) names.push_back(option.name);
  }
  for (const std::string& word : parser.remaining()) {
    if (word == "--") continue;
    if (word.starts_with("-")) throw UsageError(unknown("option", word.substr(0, word.find('=')), names));
    throw UsageError("one argument too many: '" + word + "'");
  }
  Arguments arguments;
  for (const Option& option : command.options) {
    const std::vector<std::string>& values = parser.get_option(option.name)->results();
    if (values.empty()) continue;
    const auto& choices = option.choices;
    if (!choices.empty() && std::find(choices.begin(), choices.end(), values.back()) == choices.end()) {
      throw UsageError(option.name + " is one of " + CLI::detail::join(choices, ", ") + ", not '" +
                       values.back() + "'");
    }
    arguments.set(option.name, values);
  }
  return arguments;
}

Exit dispatch(CLI::App& parser) {
  std::vector<std::string> names;
  for (const Command& command : all_commands()) names.push_back(command.name);
  if (std::vector<std::string> words = parser.remaining(); !words.empty()) {
    const std::string& word = words.front();
    if (word.ends_with(".toml")) throw UsageError("a command comes first, as in: weir run " + word);
    throw UsageError(unknown(word.starts_with("-") ? "option" : "command", word, names));
  }
  for (const Command& command : all_commands()) {
    const CLI::App& own = *parser.get_subcommand(command.name);
    if (own.parsed()) return command.run(arguments_of(own, command));
  }
  print_remark(parser.help());
  return Exit::bad_usage;
}

}  // namespace

Exit run_command_line(int count, const char* const* words) {
  CLI::App parser(std::string("weir: ") + tagline, "weir");
  parser.set_version_flag("--version", "weir " WEIR_VERSION, "Print the version and exit");
  parser.require_subcommand(0, 1)->allow_extras()->group("Commands");
  parser.get_formatter()->label("SUBCOMMAND", "COMMAND");
  parser.get_formatter()->label("Positionals", "Arguments");
  parser.get_formatter()->label("REQUIRED", "");
  for (const Command& command : all_commands()) {
    CLI::App* own = parser.add_subcommand(command.name, command.summary);
    for (const Option& option : command.options) declare(*own, option);
  }
  parser.footer("`weir COMMAND --help` lists a command's options.");

  auto refuse = [&](const std::exception& error) {
    std::vector<CLI::App*> chosen = parser.get_subcommands();
    std::string command = chosen.empty() ? "" : " " + chosen.front()->get_name();
    print_remark(std::string("error: ") + error.what() + "\nSee `weir" + command + " --help`.");
    return Exit::bad_usage;
  };
  try {
    parser.parse(count, words);
    return dispatch(parser);
  } catch (const CLI::Success& help_or_version) {
    parser.exit(help_or_version);
    return Exit::done;
  } catch (const CLI::ParseError& error) {
    return refuse(error);
  } catch (const UsageError& error) {
    return refuse(error);
  } catch (const std::exception& error) {
    print_remark(std::string("error: ") + error.what());
    return Exit::failed;
  }
}

}  // namespace weir
