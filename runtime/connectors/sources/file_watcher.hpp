// Hints, by inotify, that files have grown or that names have come and gone. A file that can't be watched
// gives none, and nor does one written from another machine, so whoever uses this also looks now and then.
#pragma once

#include <string>
#include <vector>

#include "runtime/descriptor.hpp"

namespace weir {

class FileWatcher {
 public:
  struct Changes {
    /// As `watch_file` numbered them.
    std::vector<int> written;
    bool names_changed = false;
  };

  /// Only names that match the last part of `pattern` count.
  explicit FileWatcher(const std::string& pattern);

  /// Has input when there are changes.
  int descriptor() const { return inotify_.get(); }
  /// The watch stays with the file when it is renamed. Negative if there can be none.
  int watch_file(const std::string& path) const;
  void watch_folder(const std::string& path) const;
  void unwatch(int watch) const;
  Changes take_changes() const;

 private:
  Descriptor inotify_;
  std::string name_pattern_;
};

}  // namespace weir
