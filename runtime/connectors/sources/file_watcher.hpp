// Hints, by inotify, that files have grown or that names have come and gone. A file that can't be watched
// gives none, and nor does one written from another machine, so whoever uses this also looks now and then.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "runtime/descriptor.hpp"

namespace weir {

class FileWatcher {
 public:
  struct Changes {
    /// By the numbers given to `watch_file`.
    std::vector<std::uint64_t> written;
    bool names_changed = false;
  };

  /// Only names that match the last part of `pattern` count.
  explicit FileWatcher(const std::string& pattern);

  /// Has input when there are changes.
  int descriptor() const { return inotify_.get(); }
  /// The watch stays with the file when it is renamed. It replaces any of the same number.
  void watch_file(std::uint64_t number, const std::string& path);
  void watch_folder(const std::string& path) const;
  void unwatch(std::uint64_t number);
  Changes take_changes() const;

 private:
  Descriptor inotify_;
  std::string name_pattern_;
  std::map<std::uint64_t, int> watches_;
  /// Two readers of one inode get the same watch, and the later one has it.
  std::map<int, std::uint64_t> numbers_;
};

}  // namespace weir
