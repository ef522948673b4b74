#include "runtime/connectors/sinks/output_paths.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

namespace weir {

namespace fs = std::filesystem;

fs::path writable_folder_above(const fs::path& path) {
  fs::path folder = path.parent_path();
  while (::access(folder.c_str(), F_OK) != 0 && errno == ENOENT && folder.has_relative_path())
    folder = folder.parent_path();
  if (::faccessat(AT_FDCWD, (folder / ".").c_str(), W_OK, AT_EACCESS) != 0) fail_on_file("write in", folder);
  return folder;
}

void make_folders(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  errno = error.value();
  if (error) fail_on_file("make the folder", folder);
}

void move_file(const fs::path& from, const fs::path& to) {
  if (::rename(from.c_str(), to.c_str()) != 0) fail_on_file("write", to);
}

}  // namespace weir
