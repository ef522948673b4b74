// A librdkafka handle, set up from a step's `brokers` and `options`. It prints nothing of its own.
#pragma once

#include <librdkafka/rdkafka.h>

#include <atomic>
#include <functional>
#include <mutex>
#include <string>

#include "dsl/settings.hpp"

namespace weir {

class KafkaClient {
 public:
  struct Setup {
    /// Properties that the user's `options` may change.
    Settings::Table defaults;
    /// Properties that they may not.
    Settings::Table fixed;
    /// Adds callbacks. The opaque pointer is taken.
    std::function<void(rd_kafka_conf_t*)> configure;
  };

  /// Throws Failure for a bad option. Does not wait for a broker.
  KafkaClient(rd_kafka_type_t type, const Settings& settings, const Setup& setup);
  KafkaClient(const KafkaClient&) = delete;
  KafkaClient& operator=(const KafkaClient&) = delete;
  ~KafkaClient() { rd_kafka_destroy(handle_); }

  rd_kafka_t* get() const { return handle_; }

  // These three are thread-safe.

  /// The library's latest complaint, such as a refused connection, in parentheses; or nothing.
  std::string why() const;
  std::string silence() const { return "Kafka is not answering" + why(); }
  /// Whether every broker has failed since the last call. It runs any callbacks that are due.
  bool lost_all_brokers() const;

 private:
  static void note(const rd_kafka_t* handle, int level, const char* facility, const char* message);
  static void note_error(rd_kafka_t* handle, int error, const char* reason, void* client);

  mutable std::atomic<bool> lost_all_brokers_ = false;
  mutable std::mutex mutex_;
  std::string complaint_;
  rd_kafka_t* handle_ = nullptr;
};

}  // namespace weir
