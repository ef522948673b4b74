// The partitions of a followed glob, and the order in which its files are read: of those with unread input,
// the one with the least watermark, and then the oldest. Files go by number, older ones lower.
//
// `has_unread` and a partition's watermark are for any thread; the rest belongs to the reading one.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "dsl/types.hpp"

namespace weir {

class FollowedPartitions {
 public:
  /// Shared by a file and those that take its name after it.
  struct Partition {
    std::atomic<Micros> watermark = start_of_time;
    std::atomic<int> files_with_unread_input = 0;
    int files = 0;
  };
  using PartitionPtr = std::shared_ptr<Partition>;

  /// Counts one more file in the partition, which is made if need be.
  PartitionPtr join(const std::string& name);
  void close(const std::string& name);
  std::vector<std::string> names() const;
  bool has_unread(const std::string& name) const;

  /// Does nothing if the file is waiting already.
  void enqueue(std::uint64_t file, const PartitionPtr& partition);
  void withdraw(std::uint64_t file);
  bool any_waiting() const { return !queue_.empty(); }
  /// Some file must be waiting. It counts as unread until the caller lowers `files_with_unread_input`.
  std::uint64_t take_lagging();

 private:
  struct Waiting {
    /// As it stands in the queue.
    Micros watermark = 0;
    PartitionPtr partition;
  };

  mutable std::mutex mutex_;
  std::map<std::string, PartitionPtr> partitions_;
  std::map<std::uint64_t, Waiting> waiting_;
  std::set<std::pair<Micros, std::uint64_t>> queue_;
};

}  // namespace weir
