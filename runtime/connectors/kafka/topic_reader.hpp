// librdkafka's consumer side, for one topic. Faults throw Failure. Thread-safe, as the library is.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>

#include "runtime/connectors/kafka/client.hpp"
#include "runtime/connectors/unreachable.hpp"

namespace weir {

/// Each partition's next offset.
using KafkaOffsets = std::map<std::int32_t, std::int64_t>;

/// The records that have been fetched from one partition. It must not outlive its TopicReader.
class PartitionQueue {
 public:
  struct Taken {
    /// Negative if nothing was there.
    std::int64_t next_offset = -1;
    bool at_end = false;
  };

  PartitionQueue(rd_kafka_t* client, rd_kafka_topic_t* topic, std::int32_t partition, std::int64_t offset,
                 std::function<void()>& on_input);
  PartitionQueue(const PartitionQueue&) = delete;
  PartitionQueue& operator=(const PartitionQueue&) = delete;
  ~PartitionQueue();

  bool has_input() const { return rd_kafka_queue_length(queue_.get()) > 0; }
  /// Passes on the records that are there, up to about `most_bytes`. From one thread at a time.
  Taken take(std::size_t most_bytes, const std::function<void(const rd_kafka_message_t&)>& use);

 private:
  rd_kafka_t* client_;
  rd_kafka_topic_t* topic_;
  std::int32_t partition_;
  std::unique_ptr<rd_kafka_queue_t, void (*)(rd_kafka_queue_t*)> queue_;
};

class TopicReader {
 public:
  static constexpr std::chrono::milliseconds long_wait{10'000};
  enum class Wait : std::uint8_t { no, briefly };

  /// `on_input` is called from the library's threads when an empty queue gets something.
  TopicReader(const Settings& settings, std::function<void()> on_input);

  /// Throws Unreachable if no broker answers in time.
  std::int32_t count_partitions(std::chrono::milliseconds timeout) const;
  /// How often to look for new partitions.
  std::chrono::milliseconds refresh_interval() const;
  /// Where the key `start` says to begin. Partitions that start at their earliest record are left out.
  KafkaOffsets find_start(const Settings& settings, std::int32_t partitions,
                          const std::string& time_zone) const;
  /// The offset after the last record; for a partition without records, one that has always been reached.
  std::int64_t end_to_read(std::int32_t partition) const;
  std::unique_ptr<PartitionQueue> read(std::int32_t partition, std::int64_t offset);

  /// The offsets are only for others to see, so a commit that fails is made up for by the next.
  void commit(const KafkaOffsets& offsets, Wait wait) const;
  const KafkaClient& client() const { return client_; }

 private:
  void check(rd_kafka_resp_err_t error, std::string_view doing) const;

  std::string name_;
  std::function<void()> on_input_;
  KafkaClient client_;
  std::unique_ptr<rd_kafka_topic_t, void (*)(rd_kafka_topic_t*)> topic_;
};

}  // namespace weir
