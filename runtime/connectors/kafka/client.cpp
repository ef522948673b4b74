#include "runtime/connectors/kafka/client.hpp"

#include <fmt/core.h>
#include <syslog.h>

#include <array>
#include <memory>

namespace weir {

KafkaClient::KafkaClient(rd_kafka_type_t type, const Settings& settings, const Setup& setup) {
  Settings::Table properties = settings.table("options");
  for (const auto& [name, value] : setup.fixed) {
    if (properties.try_emplace(name, value).first->second != value) {
      throw Failure(fmt::format("the Kafka option {} must be {} here", name, value));
    }
  }
  std::string brokers;
  for (const std::string& broker : settings.list("brokers")) brokers += (brokers.empty() ? "" : ",") + broker;
  properties.insert(
      {{"bootstrap.servers", brokers}, {"client.id", "weir"}, {"socket.nagle.disable", "true"}});
  properties.insert(setup.defaults.begin(), setup.defaults.end());

  std::unique_ptr<rd_kafka_conf_t, decltype(&rd_kafka_conf_destroy)> conf(rd_kafka_conf_new(),
                                                                          rd_kafka_conf_destroy);
  std::array<char, 512> error{};
  for (const auto& [name, value] : properties) {
    if (rd_kafka_conf_set(conf.get(), name.c_str(), value.c_str(), error.data(), error.size()) !=
        RD_KAFKA_CONF_OK) {
      throw Failure(fmt::format("bad Kafka option: {}", error.data()));
    }
  }
  if (setup.configure) setup.configure(conf.get());
  rd_kafka_conf_set_opaque(conf.get(), this);
  rd_kafka_conf_set_log_cb(conf.get(), note);
  rd_kafka_conf_set_error_cb(conf.get(), note_error);
  handle_ = rd_kafka_new(type, conf.get(), error.data(), error.size());
  if (handle_ == nullptr) throw Failure(fmt::format("cannot start a Kafka client: {}", error.data()));
  std::ignore = conf.release();  // The handle has taken it.
}

void KafkaClient::note(const rd_kafka_t* handle, int level, const char* facility, const char* message) {
  // Only a broker's failures tell why; other errors are summaries of those.
  if (level > LOG_ERR || std::string_view(facility) != "FAIL") return;
  std::string_view text = message;
  if (std::size_t end = text.find("]: "); text.starts_with("[thrd:") && end != text.npos)
    text.remove_prefix(end + 3);
  auto* client = static_cast<KafkaClient*>(rd_kafka_opaque(handle));
  std::lock_guard lock(client->mutex_);
  client->complaint_ = text;
}

void KafkaClient::note_error(rd_kafka_t* /*handle*/, int error, const char* /*reason*/, void* client) {
  if (error == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN)
    static_cast<KafkaClient*>(client)->lost_all_brokers_ = true;
}

bool KafkaClient::lost_all_brokers() const {
  rd_kafka_poll(handle_, 0);
  return lost_all_brokers_.exchange(false);
}

std::string KafkaClient::why() const {
  std::lock_guard lock(mutex_);
  return complaint_.empty() ? "" : " (" + complaint_ + ")";
}

}  // namespace weir
