#include "runtime/connectors/kafka/topic_reader.hpp"

#include <fmt/core.h>

#include <array>
#include <limits>
#include <span>

#include "runtime/formats/parse_value.hpp"

namespace weir {
namespace {

using OffsetList =
    std::unique_ptr<rd_kafka_topic_partition_list_t, void (*)(rd_kafka_topic_partition_list_t*)>;
using Queue = std::unique_ptr<rd_kafka_queue_t, void (*)(rd_kafka_queue_t*)>;
using Event = std::unique_ptr<rd_kafka_event_t, void (*)(rd_kafka_event_t*)>;
using Message = std::unique_ptr<rd_kafka_message_t, void (*)(rd_kafka_message_t*)>;

KafkaClient::Setup consumer_setup(const Settings& settings) {
  KafkaClient::Setup setup{.defaults = {{"auto.offset.reset", "error"},
                                        {"check.crcs", "true"},
                                        {"fetch.wait.max.ms", "100"},
                                        {"queued.max.messages.kbytes", "2048"},
                                        {"queued.min.messages", "20000"},
                                        {"reconnect.backoff.max.ms", "2000"},
                                        {"topic.metadata.refresh.interval.ms", "10000"}},
                           .fixed = {{"enable.auto.commit", "false"},
                                     {"enable.auto.offset.store", "false"},
                                     {"enable.partition.eof", "true"}}};
  if (settings.has("group")) setup.fixed["group.id"] = settings.text("group");
  return setup;
}

OffsetList list_of(const std::string& topic, const KafkaOffsets& offsets) {
  OffsetList list(rd_kafka_topic_partition_list_new(static_cast<int>(offsets.size())),
                  rd_kafka_topic_partition_list_destroy);
  for (auto [partition, offset] : offsets) {
    rd_kafka_topic_partition_list_add(list.get(), topic.c_str(), partition)->offset = offset;
  }
  return list;
}

/// Going on after one of these would skip records, or wait for ever.
bool is_lasting(rd_kafka_resp_err_t error) {
  switch (error) {
    case RD_KAFKA_RESP_ERR__BAD_MSG:
    case RD_KAFKA_RESP_ERR__BAD_COMPRESSION:
    case RD_KAFKA_RESP_ERR__NOT_IMPLEMENTED:
    case RD_KAFKA_RESP_ERR__FATAL:
    case RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE:
    case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED: return true;
    default: return false;
  }
}

/// What a cluster that is down, or is still starting, answers to a question.
bool is_outage(rd_kafka_resp_err_t error) {
  switch (error) {
    case RD_KAFKA_RESP_ERR__TRANSPORT:
    case RD_KAFKA_RESP_ERR__TIMED_OUT:
    case RD_KAFKA_RESP_ERR__TIMED_OUT_QUEUE:
    case RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN:
    case RD_KAFKA_RESP_ERR__WAIT_COORD:
    case RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE:
    case RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION:
    case RD_KAFKA_RESP_ERR_COORDINATOR_LOAD_IN_PROGRESS:
    case RD_KAFKA_RESP_ERR_COORDINATOR_NOT_AVAILABLE: return true;
    default: return false;
  }
}

}  // namespace

PartitionQueue::PartitionQueue(rd_kafka_t* client, rd_kafka_topic_t* topic, std::int32_t partition,
                               std::int64_t offset, std::function<void()>& on_input)
    : client_(client),
      topic_(topic),
      partition_(partition),
      queue_(rd_kafka_queue_new(client), rd_kafka_queue_destroy) {
  auto call = [](rd_kafka_t*, void* function) { (*static_cast<std::function<void()>*>(function))(); };
  rd_kafka_queue_cb_event_enable(queue_.get(), call, &on_input);
  if (rd_kafka_consume_start_queue(topic, partition, offset, queue_.get()) != 0) {
    throw Failure(
        fmt::format("cannot read partition {}: {}", partition, rd_kafka_err2str(rd_kafka_last_error())));
  }
}

PartitionQueue::~PartitionQueue() {
  rd_kafka_consume_stop(topic_, partition_);
  rd_kafka_queue_cb_event_enable(queue_.get(), nullptr, nullptr);
}

PartitionQueue::Taken PartitionQueue::take(std::size_t most_bytes,
                                           const std::function<void(const rd_kafka_message_t&)>& use) {
  constexpr std::size_t least_record_bytes = 32;
  const char* topic = rd_kafka_topic_name(topic_);
  Taken taken;
  for (std::size_t bytes = 0; bytes < most_bytes;) {
    Message message(rd_kafka_consume_queue(queue_.get(), 0), rd_kafka_message_destroy);
    if (!message) break;
    if (message->err == RD_KAFKA_RESP_ERR_NO_ERROR) {
      use(*message);
      bytes += std::max(message->len + message->key_len, least_record_bytes);
      taken = {message->offset + 1, false};
    } else if (message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF) {
      taken = {std::max(taken.next_offset, message->offset), true};
    } else if (message->err == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET) {
      throw Failure(
          fmt::format("{}[{}] no longer has the next record to read ({}). To go on from the earliest "
                      R"(that it has, add options = {{ "auto.offset.reset" = "earliest" }})",
                      topic, partition_, rd_kafka_message_errstr(message.get())));
    } else if (is_lasting(message->err)) {
      throw Failure(
          fmt::format("cannot read {}[{}]: {}", topic, partition_, rd_kafka_message_errstr(message.get())));
    }
  }
  if (!taken.at_end && !has_input()) {
    // librdkafka 2.0 sleeps for up to a second after it finds a queue full. Any request to the broker wakes
    // it.
    rd_kafka_offsets_for_times(client_, list_of(topic, {{partition_, RD_KAFKA_OFFSET_END}}).get(), 1);
  }
  return taken;
}

TopicReader::TopicReader(const Settings& settings, std::function<void()> on_input)
    : name_(settings.text("topic")),
      on_input_(std::move(on_input)),
      client_(RD_KAFKA_CONSUMER, settings, consumer_setup(settings)),
      topic_(rd_kafka_topic_new(client_.get(), name_.c_str(), nullptr), rd_kafka_topic_destroy) {
  if (!topic_) check(rd_kafka_last_error(), "use");
}

void TopicReader::check(rd_kafka_resp_err_t error, std::string_view doing) const {
  if (error == RD_KAFKA_RESP_ERR_NO_ERROR) return;
  std::string message =
      fmt::format("cannot {} the Kafka topic {}: {}{}", doing, name_, rd_kafka_err2str(error), client_.why());
  if (is_outage(error)) throw Unreachable(message);
  throw Failure(message);
}

std::int32_t TopicReader::count_partitions(std::chrono::milliseconds timeout) const {
  const rd_kafka_metadata_t* answer = nullptr;
  check(rd_kafka_metadata(client_.get(), 0, topic_.get(), &answer, static_cast<int>(timeout.count())),
        "reach");
  std::unique_ptr<const rd_kafka_metadata_t, void (*)(const rd_kafka_metadata_t*)> metadata(
      answer, rd_kafka_metadata_destroy);
  check(metadata->topic_cnt == 1 ? metadata->topics[0].err : RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART, "read");
  return metadata->topics[0].partition_cnt;
}

std::chrono::milliseconds TopicReader::refresh_interval() const {
  std::array<char, 32> value{};
  std::size_t size = value.size();
  rd_kafka_conf_get(rd_kafka_conf(client_.get()), "topic.metadata.refresh.interval.ms", value.data(), &size);
  int interval = std::stoi(value.data());
  return interval > 0 ? std::chrono::milliseconds(interval) : long_wait;
}

KafkaOffsets TopicReader::find_start(const Settings& settings, std::int32_t partitions,
                                     const std::string& time_zone) const {
  std::string start = settings.text("start");
  if (start.empty() || start == "earliest") return {};
  auto ask = [&](auto* query, std::int64_t question) {
    KafkaOffsets offsets;
    for (std::int32_t partition = 0; partition < partitions; ++partition) offsets[partition] = question;
    OffsetList list = list_of(name_, offsets);
    check(query(client_.get(), list.get(), static_cast<int>(long_wait.count())), "find where to start in");
    offsets.clear();
    for (const rd_kafka_topic_partition_t& answer : std::span(list->elems, list->cnt)) {
      check(answer.err, "find where to start in");
      if (answer.offset >= 0) offsets[answer.partition] = answer.offset;
    }
    return offsets;
  };
  if (start == "committed") return ask(rd_kafka_committed, RD_KAFKA_OFFSET_INVALID);
  // The ends are asked for first, and as numbers, so that no record that comes meanwhile is skipped.
  KafkaOffsets ends = ask(rd_kafka_offsets_for_times, RD_KAFKA_OFFSET_END);
  if (start == "latest") return ends;
  Micros time = 0;
  if (TimeParser(Zone(time_zone)).parse(start, time) != Misread::none || time < 0) {
    throw Failure(fmt::format(R"(start = "{}" is not a time such as "2024-05-01 10:00:00")", start));
  }
  KafkaOffsets offsets = ask(rd_kafka_offsets_for_times, time / millisecond);
  offsets.merge(ends);
  return offsets;
}

// rd_kafka_query_watermark_offsets won't do: in 2.0 it outlasts its timeout for as long as the broker is
// down.
std::int64_t TopicReader::end_to_read(std::int32_t partition) const {
  auto offset_at = [&](std::int64_t place) {
    OffsetList list = list_of(name_, {{partition, place}});
    check(rd_kafka_offsets_for_times(client_.get(), list.get(), static_cast<int>(long_wait.count())),
          "find the end of");
    check(list->elems[0].err, "find the end of");
    return list->elems[0].offset;
  };
  std::int64_t end = offset_at(RD_KAFKA_OFFSET_END);
  return end > offset_at(RD_KAFKA_OFFSET_BEGINNING) ? end : std::numeric_limits<std::int64_t>::min();
}

std::unique_ptr<PartitionQueue> TopicReader::read(std::int32_t partition, std::int64_t offset) {
  return std::make_unique<PartitionQueue>(client_.get(), topic_.get(), partition, offset, on_input_);
}

void TopicReader::commit(const KafkaOffsets& offsets, Wait wait) const {
  KafkaOffsets known = offsets;
  std::erase_if(known, [](const auto& entry) { return entry.second < 0; });
  if (known.empty()) return;
  Queue answers(rd_kafka_queue_new(client_.get()), rd_kafka_queue_destroy);
  rd_kafka_commit_queue(client_.get(), list_of(name_, known).get(), answers.get(), nullptr, nullptr);
  if (wait == Wait::briefly) Event(rd_kafka_queue_poll(answers.get(), 1000), rd_kafka_event_destroy).reset();
}

}  // namespace weir
