// Notices edits by looking at the path now and then. Unlike a watch on the file itself, that also sees an
// editor's rename, a link that is pointed elsewhere, and a change made on another machine.
#pragma once

#include <sys/stat.h>

#include <array>
#include <filesystem>
#include <optional>
#include <utility>

namespace weir {

class FileWatch {
 public:
  explicit FileWatch(std::filesystem::path path)
      : path_(std::move(path)), reported_(look()), seen_(reported_) {}

  /// True once for each edit, when two calls in a row have found the same file: it is not half written.
  bool edited() {
    Stamp before = std::exchange(seen_, look());
    return seen_ && seen_ == before && std::exchange(reported_, seen_) != seen_;
  }

 private:
  using Stamp = std::optional<std::array<std::int64_t, 4>>;

  Stamp look() const {
    struct stat facts {};
    if (::stat(path_.c_str(), &facts) != 0) return std::nullopt;
    return {{static_cast<std::int64_t>(facts.st_ino), facts.st_size, facts.st_ctim.tv_sec,
             facts.st_ctim.tv_nsec}};
  }

  std::filesystem::path path_;
  Stamp reported_;
  Stamp seen_;
};

}  // namespace weir
