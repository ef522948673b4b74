#include "runtime/connectors/sources/followed_partitions.hpp"

namespace weir {

FollowedPartitions::PartitionPtr FollowedPartitions::join(const std::string& name) {
  std::lock_guard lock(mutex_);
  PartitionPtr& partition = partitions_[name];
  if (!partition) partition = std::make_shared<Partition>();
  ++partition->files;
  return partition;
}

void FollowedPartitions::close(const std::string& name) {
  std::lock_guard lock(mutex_);
  partitions_.erase(name);
}

std::vector<std::string> FollowedPartitions::names() const {
  std::vector<std::string> names;
  for (const auto& [name, partition] : partitions_) names.push_back(name);
  return names;
}

bool FollowedPartitions::has_unread(const std::string& name) const {
  std::lock_guard lock(mutex_);
  auto found = partitions_.find(name);
  return found != partitions_.end() && found->second->files_with_unread_input > 0;
}

void FollowedPartitions::enqueue(std::uint64_t file, const PartitionPtr& partition) {
  auto [entry, added] = waiting_.try_emplace(file, Waiting{partition->watermark, partition});
  if (!added) return;
  ++partition->files_with_unread_input;
  queue_.emplace(entry->second.watermark, file);
}

void FollowedPartitions::withdraw(std::uint64_t file) {
  auto entry = waiting_.extract(file);
  if (!entry) return;
  --entry.mapped().partition->files_with_unread_input;
  queue_.erase({entry.mapped().watermark, file});
}

// A watermark in the queue may have risen since, so it is looked at again before it counts.
std::uint64_t FollowedPartitions::take_lagging() {
  for (;;) {
    auto [watermark, file] = queue_.extract(queue_.begin()).value();
    Waiting& waiting = waiting_.at(file);
    waiting.watermark = waiting.partition->watermark;
    if (waiting.watermark == watermark) {
      waiting_.erase(file);
      return file;
    }
    queue_.emplace(waiting.watermark, file);
  }
}

}  // namespace weir
