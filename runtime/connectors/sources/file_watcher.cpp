#include "runtime/connectors/sources/file_watcher.hpp"

#include <fnmatch.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <array>

namespace weir {

FileWatcher::FileWatcher(const std::string& pattern)
    : inotify_(inotify_init1(IN_NONBLOCK | IN_CLOEXEC)),
      name_pattern_(std::filesystem::path(pattern).filename()) {}

int FileWatcher::watch_file(const std::string& path) const {
  return inotify_add_watch(inotify_.get(), path.c_str(), IN_MODIFY);
}

void FileWatcher::watch_folder(const std::string& path) const {
  inotify_add_watch(inotify_.get(), path.c_str(), IN_CREATE | IN_DELETE | IN_MOVE | IN_ONLYDIR);
}

void FileWatcher::unwatch(int watch) const { inotify_rm_watch(inotify_.get(), watch); }

FileWatcher::Changes FileWatcher::take_changes() const {
  Changes changes;
  alignas(inotify_event) std::array<char, 16 << 10> events;
  ssize_t size = ::read(inotify_.get(), events.data(), events.size());
  for (ssize_t offset = 0; offset < size;) {
    const auto* event = reinterpret_cast<const inotify_event*>(events.data() + offset);
    offset += static_cast<ssize_t>(sizeof(inotify_event) + event->len);
    if ((event->mask & IN_MODIFY) != 0) changes.written.push_back(event->wd);
    bool matches = event->len > 0 &&
                   (name_pattern_ == event->name || ::fnmatch(name_pattern_.c_str(), event->name, 0) == 0);
    changes.names_changed |= matches || (event->mask & IN_Q_OVERFLOW) != 0;
  }
  return changes;
}

}  // namespace weir
