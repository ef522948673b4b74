#include <csignal>

#include "cli/command.hpp"

int main(int count, char** words) {
  // A closed pipe or a file-size limit is then an error that the writer can report, and not sudden death.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  return static_cast<int>(weir::run_command_line(count, words));
}
