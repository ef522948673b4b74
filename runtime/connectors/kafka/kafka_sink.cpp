// One record for each row. On an updating stream a record is its key's latest row, and a tombstone says that
// the key has none. A flush does not wait for the brokers: batches are held until all their records are
// confirmed, and only a prepare waits for that.
#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <deque>

#include "runtime/connectors/kafka/client.hpp"
#include "runtime/connectors/sinks/outage.hpp"
#include "runtime/connectors/sinks/sinks.hpp"
#include "runtime/formats/row_printer.hpp"

namespace weir {
namespace {

using Steady = std::chrono::steady_clock;

constexpr int poll_milliseconds = 50;
/// Time enough to try each address of a broker.
constexpr Patience first_patience{1000};
/// A batch that stays unconfirmed for longer holds the job back.
constexpr Patience longest_hold{1000};
/// What even a batch of one row may keep in memory.
constexpr std::size_t least_batch_bytes = 16 << 10;

/// Comes before each record's key and value in an encoded batch.
struct RecordSizes {
  static constexpr std::uint32_t absent = ~std::uint32_t{0};
  std::uint32_t key = absent;
  std::uint32_t value = absent;
};

/// Takes the first row, and drops its newline.
std::string_view take_row(std::string_view& rows, Format format) {
  std::string_view row = rows.substr(0, size_of_rows_covering(rows, 1, format) - 1);
  rows.remove_prefix(row.size() + 1);
  return row;
}

/// A key of one column is that value's text, as Java's StringSerializer writes it. Several make a JSON
/// object.
class RecordEncoder final : public Encoder {
 public:
  explicit RecordEncoder(const StepRef& step)
      : format_(step->as<SinkStep>()->format),
        values_(format_, Schema{step->input.fields}, Zone(step.plan->time_zone)),
        key_columns_(key_columns_of(*step)) {
    Schema keys;
    for (std::size_t column : key_columns_) keys.fields.push_back(step->input.fields[column]);
    key_format_ = key_columns_.size() == 1 ? Format::csv : Format::json;
    bool is_string = key_columns_.size() == 1 && keys.fields[0].type.kind == TypeKind::string;
    if (!key_columns_.empty() && !is_string) keys_.emplace(key_format_, keys, Zone(step.plan->time_zone));
  }

  BufferPtr encode(const Batch& batch) override {
    std::vector<std::string_view> keys = keys_of(batch);
    value_text_.clear();
    values_.print(batch, value_text_);
    std::string_view values = value_text_.view();
    auto records = std::make_shared<Buffer>();
    records->reserve(values.size() + key_text_.size() + batch.rows() * sizeof(RecordSizes));
    for (std::size_t row = 0; row < batch.rows(); ++row) {
      std::string_view value = take_row(values, format_);
      bool retracted = retracts(batch.change(batch.slot(row)));
      // A consumer should not see a key vanish between the halves of an update.
      if (retracted && row + 1 < keys.size() && keys[row + 1] == keys[row]) continue;
      RecordSizes sizes;
      if (!keys.empty()) sizes.key = static_cast<std::uint32_t>(keys[row].size());
      if (!retracted) sizes.value = static_cast<std::uint32_t>(value.size());
      std::memcpy(records->extend(sizeof sizes), &sizes, sizeof sizes);
      if (!keys.empty()) records->append(keys[row]);
      if (!retracted) records->append(value);
    }
    return records;
  }

 private:
  std::vector<std::string_view> keys_of(const Batch& batch) {
    std::vector<std::string_view> keys(key_columns_.empty() ? 0 : batch.rows());
    key_text_.clear();
    if (keys_) {
      Batch key_batch{batch.slots, {}, batch.selection};
      for (std::size_t column : key_columns_) key_batch.columns.push_back(batch.columns[column]);
      keys_->print(key_batch, key_text_);
    }
    std::string_view text = key_text_.view();
    for (std::size_t row = 0; row < keys.size(); ++row) {
      keys[row] = keys_ ? take_row(text, key_format_)
                        : batch.columns[key_columns_[0]]->data<std::string_view>()[batch.slot(row)];
    }
    return keys;
  }

  Format format_;
  RowPrinter values_;
  std::vector<std::size_t> key_columns_;
  Format key_format_;
  std::optional<RowPrinter> keys_;
  Buffer key_text_;
  Buffer value_text_;
};

/// One batch on its way to the brokers.
struct Shipment {
  rd_kafka_resp_err_t& first_error;
  std::size_t bytes = 0;
  Steady::time_point sent = Steady::now();
  std::size_t unconfirmed = 0;
};

void note_delivery(rd_kafka_t*, const rd_kafka_message_t* message, void*) {
  auto& shipment = *static_cast<Shipment*>(message->_private);
  if (message->err == RD_KAFKA_RESP_ERR_NO_ERROR) {
    --shipment.unconfirmed;
  } else if (shipment.first_error == RD_KAFKA_RESP_ERR_NO_ERROR) {
    shipment.first_error = message->err;
  }
}

KafkaClient::Setup producer_setup() {
  return {.defaults = {{"enable.idempotence", "true"},
                       {"linger.ms", "1"},
                       {"partitioner", "murmur2_random"},
                       {"queue.buffering.max.kbytes", "32768"},
                       {"queue.buffering.max.messages", "500000"},
                       {"reconnect.backoff.max.ms", "2000"}},
          // A record never times out, which would drop it.
          .fixed = {{"message.timeout.ms", "0"}},
          .configure = [](rd_kafka_conf_t* conf) { rd_kafka_conf_set_dr_msg_cb(conf, note_delivery); }};
}

class KafkaSink final : public Sink {
 public:
  explicit KafkaSink(const ConnectorContext& context)
      : step_(context.step),
        outage_(context),
        topic_name_(sink_of(context).settings.text("topic")),
        client_(RD_KAFKA_PRODUCER, sink_of(context).settings, producer_setup()),
        topic_(rd_kafka_topic_new(client_.get(), topic_name_.c_str(), nullptr), rd_kafka_topic_destroy) {
    if (!topic_) refuse(rd_kafka_last_error());
    check_topic();
  }
  ~KafkaSink() override { rd_kafka_purge(client_.get(), RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT); }

  std::unique_ptr<Encoder> make_encoder() const override { return std::make_unique<RecordEncoder>(step_); }
  void begin(const Saved&, std::stop_token) override {}

  void write(const BatchPtr& batch, const BufferPtr& encoded, std::stop_token stop) override {
    if (rows_in(batch) == 0) return;
    batches_.push_back(batch);
    shipments_.push_back({first_error_, std::max(estimate_bytes(*batch), least_batch_bytes)});
    shipped_bytes_ += shipments_.back().bytes;
    for (std::string_view records = encoded->view(); !records.empty();) {
      RecordSizes sizes;
      std::memcpy(&sizes, records.data(), sizeof sizes);
      records.remove_prefix(sizeof sizes);
      auto take = [&](std::uint32_t size) {
        std::string_view taken = size == RecordSizes::absent ? std::string_view() : records.substr(0, size);
        records.remove_prefix(taken.size());
        return taken;
      };
      std::string_view key = take(sizes.key);
      std::string_view value = take(sizes.value);
      if (!produce(key, value)) wait_until(stop, [&] { return produce(key, value); });
    }
    rd_kafka_poll(client_.get(), 0);
  }

  void flush(std::stop_token stop) override {
    rd_kafka_poll(client_.get(), 0);
    wait_until(stop, [this] {
      drop_confirmed();
      return shipments_.empty() ||
             (shipped_bytes_ <= most_held_bytes && Steady::now() - shipments_.front().sent < longest_hold);
    });
    held_batches_ = batches_.size();
  }
  std::span<const BatchPtr> held() const override { return {batches_.data(), held_batches_}; }
  void prepare(Epoch, Cut, std::stop_token stop) override {
    wait_until(stop, [this] {
      // Unlike a poll, this cuts linger.ms short.
      rd_kafka_flush(client_.get(), poll_milliseconds);
      drop_confirmed();
      return shipments_.empty();
    });
  }
  std::string saved() const override { return {}; }
  void commit(Epoch, std::stop_token) override {}
  std::string trouble() const override { return outage_.cause(); }

 private:
  [[noreturn]] void refuse(rd_kafka_resp_err_t error) const {
    throw Failure(
        fmt::format(R"(cannot write to the Kafka topic "{}": {})", topic_name_, rd_kafka_err2str(error)));
  }

  /// What the brokers say of the topic. Those that refuse connections don't get the whole of
  /// connect_patience.
  rd_kafka_resp_err_t ask_about_topic() const {
    for (Patience patience : {first_patience, connect_patience}) {
      const rd_kafka_metadata_t* metadata = nullptr;
      if (rd_kafka_metadata(client_.get(), 0, topic_.get(), &metadata, static_cast<int>(patience.count())) ==
          0) {
        rd_kafka_resp_err_t error =
            metadata->topic_cnt > 0 ? metadata->topics[0].err : RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
        rd_kafka_metadata_destroy(metadata);
        return error;
      }
      if (client_.lost_all_brokers()) break;
    }
    throw Unreachable(client_.silence());
  }

  void check_topic() {
    // A topic that the broker creates on demand takes a moment to appear.
    const auto deadline = Steady::now() + connect_patience;
    rd_kafka_resp_err_t error = ask_about_topic();
    for (; error == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART && Steady::now() < deadline;
         error = ask_about_topic())
      wait_for(-1, 0, Patience(poll_milliseconds), {});
    if (error != RD_KAFKA_RESP_ERR_NO_ERROR && error != RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE) refuse(error);
  }

  /// False when the queue is full. A null `data()` is a missing key, or a tombstone.
  bool produce(std::string_view key, std::string_view value) {
    if (rd_kafka_produce(topic_.get(), RD_KAFKA_PARTITION_UA, RD_KAFKA_MSG_F_COPY,
                         const_cast<char*>(value.data()), value.size(), key.data(), key.size(),
                         &shipments_.back()) == 0) {
      ++shipments_.back().unconfirmed;
      return true;
    }
    if (rd_kafka_last_error() != RD_KAFKA_RESP_ERR__QUEUE_FULL) refuse(rd_kafka_last_error());
    return false;
  }

  void drop_confirmed() {
    std::size_t count = 0;
    for (; !shipments_.empty() && shipments_.front().unconfirmed == 0; shipments_.pop_front(), ++count)
      shipped_bytes_ -= shipments_.front().bytes;
    batches_.erase(batches_.begin(), batches_.begin() + static_cast<std::ptrdiff_t>(count));
    held_batches_ -= std::min(held_batches_, count);
  }

  void wait_until(const std::stop_token& stop, const std::function<bool()>& done) {
    const Steady::time_point started = Steady::now();
    while (!done() && first_error_ == RD_KAFKA_RESP_ERR_NO_ERROR) {
      if (stop.stop_requested()) throw Abandoned{};
      if (Steady::now() - started > stall_patience) outage_.begin(client_.silence());
      rd_kafka_poll(client_.get(), poll_milliseconds);
    }
    if (first_error_ != RD_KAFKA_RESP_ERR_NO_ERROR) refuse(first_error_);
    outage_.end();
  }

  StepRef step_;
  Outage outage_;
  std::string topic_name_;
  rd_kafka_resp_err_t first_error_ = RD_KAFKA_RESP_ERR_NO_ERROR;
  /// From the oldest that is not confirmed. The first `held_batches_` have been flushed.
  std::vector<BatchPtr> batches_;
  std::deque<Shipment> shipments_;
  std::size_t held_batches_ = 0;
  std::size_t shipped_bytes_ = 0;
  KafkaClient client_;
  std::unique_ptr<rd_kafka_topic_t, decltype(&rd_kafka_topic_destroy)> topic_;
};

}  // namespace

std::unique_ptr<Sink> open_kafka_sink(const ConnectorContext& context, const Saved&) {
  return std::make_unique<KafkaSink>(context);
}

}  // namespace weir
