// The list of commands, in the order of the help. Each is defined in a file of cli/commands/.
#include "cli/command.hpp"

namespace weir {

Command run_command();
Command check_command();
Command status_command();
Command reload_command();
Command stop_command();
Command node_command();
Command init_command();
Command test_command();
Command graph_command();
Command schema_command();
Command completions_command();
Command manual_command();

const std::vector<Command>& all_commands() {
  static const std::vector<Command> commands = {
      run_command(),   check_command(),  status_command(),      reload_command(),
      stop_command(),  node_command(),   init_command(),        test_command(),
      graph_command(), schema_command(), completions_command(), manual_command(),
  };
  return commands;
}

}  // namespace weir
