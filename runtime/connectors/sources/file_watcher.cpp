#include "runtime/connectors/sources/file_watcher.hpp"

#include <fnmatch.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <array>

namespace weir {

FileWatcher::FileWatcher(const std::string& pattern)
    : inotify_(inotify_init1(IN_NONBLOCK | IN_CLOEXEC)),
      name_pattern_(std::filesystem::path(pattern).filename()) {}

void FileWatcher::watch_file(std::uint64_t number, const std::string& path) {
  unwatch(number);
  int watch = inotify_add_watch(inotify_.get(), path.c_str(), IN_MODIFY);
  if (watch < 0) return;
  watches_[number] = watch;
  numbers_[watch] = number;
}

void FileWatcher::watch_folder(const std::string& path) const {
  inotify_add_watch(inotify_.get(), path.c_str(), IN_CREATE | IN_DELETE | IN_MOVE | IN_ONLYDIR);
}

void FileWatcher::unwatch(std::uint64_t number) {
  auto entry = watches_.extract(number);
  auto owner = entry ? numbers_.find(entry.mapped()) : numbers_.end();
  if (owner == numbers_.end() || owner->second != number) return;
  inotify_rm_watch(inotify_.get(), owner->first);
  numbers_.erase(owner);
}

FileWatcher::Changes FileWatcher::take_changes() const {
  Changes changes;
  alignas(inotify_event) std::array<char, 16 << 10> events;
  ssize_t size = ::read(inotify_.get(), events.data(), events.size());
  for (ssize_t offset = 0; offset < size;) {
    const auto* event = reinterpret_cast<const inotify_event*>(events.data() + offset);
    offset += static_cast<ssize_t>(sizeof(inotify_event) + event->len);
    auto watched = numbers_.find(event->wd);
    if ((event->mask & IN_MODIFY) != 0 && watched != numbers_.end())
      changes.written.push_back(watched->second);
    bool matches = event->len > 0 &&
                   (name_pattern_ == event->name || ::fnmatch(name_pattern_.c_str(), event->name, 0) == 0);
    changes.names_changed |= matches || (event->mask & IN_Q_OVERFLOW) != 0;
  }
  return changes;
}

}  // namespace weir
