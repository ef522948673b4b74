#include <sys/resource.h>

#include <csignal>

#include "cli/command.hpp"

int main(int count, char** words) {
  // A closed pipe or a file-size limit is then an error that the writer can report, and not sudden death.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // The usual soft limit of 1,024 descriptors is there for select(2), and too low for servers and globs.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  return static_cast<int>(weir::run_command_line(count, words));
}
