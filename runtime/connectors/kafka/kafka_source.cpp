// The `kafka` source. It assigns itself the partitions and joins no consumer group, since the checkpoint
// says where to read. Each partition has a queue of its own, so that the one that lags can be read first.
#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <thread>

#include "runtime/connectors/kafka/record_columns.hpp"
#include "runtime/connectors/kafka/topic_reader.hpp"
#include "runtime/connectors/sources/doorbell.hpp"
#include "runtime/connectors/sources/inbox.hpp"
#include "runtime/connectors/sources/record_cutter.hpp"
#include "runtime/state/codec.hpp"

namespace weir {
namespace {

using namespace std::chrono_literals;
using Moment = std::chrono::steady_clock::time_point;

// Saved state: a version byte, the topic, a count, and then each partition's number (int32) and next offset
// (int64; -2 for its earliest).
constexpr std::uint8_t state_version = 1;
/// How long the others wait for a lagging partition whose next records are still on their way.
constexpr auto wait_for_laggard = 200ms;
/// For a question that can be asked again. A stop may have to wait this long.
constexpr auto short_wait = 1s;
constexpr auto pause_between_questions = 250ms;

Moment now() { return std::chrono::steady_clock::now(); }

struct Partition {
  std::int32_t number = 0;
  std::string name;
  std::unique_ptr<PartitionQueue> queue;
  std::atomic<Micros> watermark = start_of_time;
  /// The broker has said that there is no more, and nothing has come since.
  std::atomic<bool> at_end = false;
  Moment last_read = now();
  std::int64_t next_offset = 0;
  std::optional<std::int64_t> drain_end;

  bool drained() const { return drain_end && next_offset >= *drain_end; }
};

class KafkaSource final : public Connector {
 public:
  KafkaSource(const SetupPtr& setup, SavedPositions saved)
      : Connector(setup),
        topic_name_(setup->settings().text("topic")),
        transcoder_(Transcoder::of(setup->settings())),
        inbox_(*this),
        topic_(setup->settings(), [this] { doorbell_.ring(); }) {
    resumed_ = restore(saved);
    for (auto [number, offset] : resumed_) {
      if (is_mine(number)) accepted_[number] = offset;
    }
    try {
      accepted_ = connect(short_wait);
    } catch (const Unreachable&) {
      disconnected_ = true;
    }
    inbox_.on_room([this] { doorbell_.ring(); });
  }

  ~KafkaSource() override {
    stopping_ = true;
    doorbell_.ring();
    watch_bell_.ring();
    if (reader_.joinable()) reader_.join();
    if (watcher_.joinable()) watcher_.join();
    if (last_commit_ && !disconnected_) topic_.commit(*last_commit_, TopicReader::Wait::briefly);
  }

  void require_connection() override {
    if (!disconnected_) return;
    accepted_ = connect(TopicReader::long_wait);
    announce(accepted_);
  }

  /// While none is known, the topic's own name holds the watermark.
  std::vector<std::string> partitions() const override {
    return disconnected_ && accepted_.empty() ? std::vector{topic_name_} : names_of(accepted_);
  }

  void start() override { reader_ = spawn(&KafkaSource::run); }

  std::optional<Piece> poll() override { return inbox_.pop(); }

  bool has_unread(const std::string& name) const override {
    std::unique_lock lock(partitions_mutex_);
    auto found = partitions_.find(name);
    if (found != partitions_.end() && (!found->second.at_end || found->second.queue->has_input()))
      return true;
    lock.unlock();
    return inbox_.holds(name);
  }

  std::string trouble() const override { return disconnected_ ? topic_.client().silence() : ""; }

  void drain() override {
    drain_asked_ = true;
    doorbell_.ring();
  }

  std::string save(Epoch epoch) override {
    if (setup()->context.state_dir && setup()->settings().has("group")) saved_[epoch] = accepted_;
    Writer writer;
    writer.put(state_version);
    writer.put_text(topic_name_);
    writer.put<std::uint64_t>(accepted_.size());
    for (auto [number, offset] : accepted_) {
      writer.put(number);
      writer.put(offset);
    }
    return writer.take();
  }

  void committed(Epoch epoch) override {
    auto saved = saved_.find(epoch);
    if (saved == saved_.end()) return;
    last_commit_ = std::move(saved->second);
    saved_.erase(saved_.begin(), ++saved);
    if (!disconnected_) topic_.commit(*last_commit_, TopicReader::Wait::no);
  }

 private:
  /// An edited `topic` starts afresh.
  KafkaOffsets restore(SavedPositions saved) const {
    KafkaOffsets offsets;
    for (std::string_view share : saved) {
      Reader reader(share);
      Reader::require(reader.get<std::uint8_t>() == state_version);
      if (reader.get_text() != topic_name_) continue;
      for (std::size_t count = reader.get_count(); count > 0; --count) {
        auto number = reader.get<std::int32_t>();
        offsets[number] = reader.get<std::int64_t>();
      }
    }
    return offsets;
  }

  std::thread spawn(void (KafkaSource::*loop)()) {
    return std::thread([this, loop] {
      try {
        (this->*loop)();
      } catch (const std::exception& error) {
        inbox_.push(Piece::failure(error.what()));
      }
    });
  }

  bool is_mine(std::int32_t number) const {
    SetupPtr current = setup();
    return number % current->context.shares == current->context.share;
  }

  std::string name_of(std::int32_t number) const { return fmt::format("{}[{}]", topic_name_, number); }

  std::vector<std::string> names_of(const KafkaOffsets& offsets) const {
    std::vector<std::string> names;
    for (const auto& [number, offset] : offsets) names.push_back(name_of(number));
    return names;
  }

  /// Returns where this share's partitions start.
  KafkaOffsets connect(std::chrono::milliseconds timeout) {
    partition_count_ = topic_.count_partitions(timeout);
    if (!resumed_.empty() && resumed_.rbegin()->first >= partition_count_) {
      throw Failure(
          fmt::format("the topic {} has fewer partitions than at the checkpoint, so it is not the same "
                      "topic; run with --fresh to start over",
                      topic_name_));
    }
    // After a checkpoint, an unknown partition is a new one, all of whose records are wanted.
    if (!resumed_.empty()) return add_partitions(resumed_);
    SetupPtr current = setup();
    return add_partitions(
        topic_.find_start(current->settings(), partition_count_, current->context.step.plan->time_zone));
  }

  /// Tells the driver of a connection that came after it had asked for the partitions.
  void announce(const KafkaOffsets& starts) {
    Piece piece{.partition = topic_name_, .opened = names_of(starts), .ends = Piece::Ends::partition};
    piece.accepted = [this, starts](const Piece&, Micros) { accepted_ = starts; };
    inbox_.push(std::move(piece));
    topic_.client().lost_all_brokers();
    disconnected_ = false;
  }

  /// Without checkpoints a drain is how the job stops, and no later run would miss what it leaves unread.
  bool gives_up() const { return drain_asked_ && disconnected_ && !setup()->context.state_dir; }

  void wait_for_cluster() {
    for (bool said = false; !stopping_ && !gives_up(); doorbell_.wait(-1, pause_between_questions)) {
      const bool last_try = drain_asked_ && setup()->context.state_dir;
      try {
        announce(connect(last_try ? TopicReader::long_wait : short_wait));
        if (said) setup()->log(Severity::info, "Kafka answers now");
        return;
      } catch (const Unreachable&) {
        if (last_try) throw;
        if (!std::exchange(said, true)) setup()->log(Severity::warning, trouble() + "; the job waits for it");
        topic_.client().lost_all_brokers();
      }
    }
  }

  void run() {
    if (disconnected_) wait_for_cluster();
    if (!disconnected_) watcher_ = spawn(&KafkaSource::watch_cluster);
    read_partitions();
  }

  /// Starts to fetch those of this share that are not being read yet, and returns where they start.
  KafkaOffsets add_partitions(const KafkaOffsets& offsets) {
    KafkaOffsets added;
    for (std::int32_t count = partition_count_; partitions_seen_ < count; ++partitions_seen_) {
      if (!is_mine(partitions_seen_)) continue;
      auto known = offsets.find(partitions_seen_);
      std::int64_t offset = known == offsets.end() ? RD_KAFKA_OFFSET_BEGINNING : known->second;
      std::unique_ptr<PartitionQueue> queue = topic_.read(partitions_seen_, offset);
      std::string name = name_of(partitions_seen_);
      std::lock_guard lock(partitions_mutex_);
      Partition& partition = partitions_[name];
      partition.number = partitions_seen_;
      partition.name = name;
      partition.queue = std::move(queue);
      partition.next_offset = offset;
      added[partitions_seen_] = offset;
    }
    return added;
  }

  /// Asking the cluster may take long, so it has a thread apart from reading.
  void watch_cluster() {
    const std::chrono::milliseconds usual_pause = topic_.refresh_interval();
    for (Moment due = now() + usual_pause; !stopping_; watch_bell_.wait(-1, pause_between_questions)) {
      if (topic_.client().lost_all_brokers()) set_connected(false);
      if (now() < due && !disconnected_) continue;
      due = now() + usual_pause;
      try {
        partition_count_ = std::max<std::int32_t>(partition_count_, topic_.count_partitions(short_wait));
        set_connected(true);
        doorbell_.ring();
      } catch (const Failure&) {
        set_connected(false);
      }
    }
  }

  void set_connected(bool connected) {
    if (disconnected_.exchange(!connected) != connected) return;
    doorbell_.ring();
    setup()->log(connected ? Severity::info : Severity::warning,
                 connected ? "Kafka answers again"
                           : "lost Kafka, and windows wait until it is back" + topic_.client().why());
  }

  void read_partitions() {
    bool draining = false;
    while (!stopping_) {
      if (gives_up()) return inbox_.push(Piece::end_of_input());
      const bool begins_drain = drain_asked_ && !draining;
      if (begins_drain)
        partition_count_ =
            std::max<std::int32_t>(partition_count_, topic_.count_partitions(TopicReader::long_wait));
      Piece opening{.opened = names_of(add_partitions({}))};
      if (!opening.opened.empty()) inbox_.push(std::move(opening));
      if (begins_drain) {
        draining = true;
        for (auto& [name, partition] : partitions_)
          partition.drain_end = topic_.end_to_read(partition.number);
      }
      if (draining && std::all_of(partitions_.begin(), partitions_.end(),
                                  [](auto& entry) { return entry.second.drained(); })) {
        return inbox_.push(Piece::end_of_input());
      }
      Partition* lagging = inbox_.full() ? nullptr : find_lagging();
      if (lagging != nullptr && lagging->queue->has_input()) {
        read(*lagging);
      } else {
        doorbell_.wait(-1, lagging != nullptr ? wait_for_laggard : Doorbell::for_ever);
      }
    }
  }

  /// Of those with records to come, the one with the least watermark; among equals, they take turns.
  Partition* find_lagging() {
    Partition* lagging = nullptr;
    auto rank = [](const Partition& partition) {
      return std::tuple(partition.watermark.load(), !partition.queue->has_input(), partition.last_read);
    };
    Moment lately = now() - wait_for_laggard;
    for (auto& [name, partition] : partitions_) {
      bool expected = !partition.at_end && partition.last_read > lately;
      if (partition.drained() || (!expected && !partition.queue->has_input())) continue;
      if (lagging == nullptr || rank(partition) < rank(*lagging)) lagging = &partition;
    }
    return lagging;
  }

  void read(Partition& partition) {
    auto records = std::make_shared<KafkaRecords>();
    partition.at_end = false;
    PartitionQueue::Taken taken = partition.queue->take(
        read_size(*setup()), [&](const rd_kafka_message_t& message) { records->add(message, transcoder_); });
    partition.last_read = now();
    partition.next_offset = std::max(partition.next_offset, taken.next_offset);
    if (records->size() > 0) {
      Piece piece;
      piece.partition = partition.name;
      piece.bytes = records->bytes();
      piece.decode = [records](Piece& self, const DecoderPtr& decoder) {
        self.decoded = records->decode(*decoder);
      };
      piece.place = [records, name = partition.name](std::size_t index) {
        return fmt::format("{} offset {}", name, records->offset(index));
      };
      piece.accepted = [this, &partition, next = partition.next_offset](const Piece&, Micros watermark) {
        accepted_[partition.number] = next;
        partition.watermark = watermark;
      };
      inbox_.push(std::move(piece));
    }
    partition.at_end = taken.at_end;
  }

  const std::string topic_name_;
  std::optional<Transcoder> transcoder_;
  Doorbell doorbell_;
  Doorbell watch_bell_;
  Inbox inbox_;
  TopicReader topic_;
  /// Of all shares, from the checkpoint.
  KafkaOffsets resumed_;
  /// Only the reading thread adds to `partitions_`, and it reads them without the lock.
  mutable std::mutex partitions_mutex_;
  std::map<std::string, Partition> partitions_;
  std::int32_t partitions_seen_ = 0;
  std::atomic<std::int32_t> partition_count_ = 0;
  std::atomic<bool> disconnected_ = false;
  std::atomic<bool> drain_asked_ = false;
  std::atomic<bool> stopping_ = false;

  // Of the source's thread.
  KafkaOffsets accepted_;
  std::map<Epoch, KafkaOffsets> saved_;
  std::optional<KafkaOffsets> last_commit_;

  std::thread reader_;
  std::thread watcher_;
};

}  // namespace

ConnectorPtr open_kafka(const SetupPtr& setup, SavedPositions saved) {
  return std::make_unique<KafkaSource>(setup, saved);
}

}  // namespace weir
