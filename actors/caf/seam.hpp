// All that differs between CAF 0.17 and CAF 1.x.
#pragma once

#include <caf/actor.hpp>
#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/allowed_unsafe_message_type.hpp>
#include <caf/event_based_actor.hpp>
#include <caf/send.hpp>
#include <caf/thread_hook.hpp>
#include <chrono>
#include <memory>
#include <string>

#include "actors/messages.hpp"

namespace weir::actors {

struct ActorHandle {
  caf::actor actor;
};

/// The one type that weir adds to CAF. It never crosses the network, and has one reader, who may move from
/// it.
struct Envelope {
  std::shared_ptr<Message> message;
};

}  // namespace weir::actors

CAF_ALLOW_UNSAFE_MESSAGE_TYPE(weir::actors::Envelope)

namespace weir::actors::seam {

template <class... Parts>
void send(const caf::actor& from, const caf::actor& to, Parts&&... parts) {
  caf::send_as(from, to, std::forward<Parts>(parts)...);
}

inline void send_later(caf::event_based_actor& self, std::chrono::microseconds delay, Envelope envelope) {
  self.delayed_send(&self, delay, std::move(envelope));
}

template <class OnDown>
void monitor(caf::event_based_actor& self, const caf::actor& other, OnDown on_down) {
  self.set_down_handler([on_down](caf::down_msg& down) { on_down(down.source); });
  self.monitor(other);
}

/// By default an actor dies of a message or an error that it has no handler for.
inline void ignore_strays(caf::event_based_actor& self) {
  self.set_default_handler(caf::drop);
  self.set_error_handler([](caf::error&) {});
}

template <class Setting>
void set(caf::actor_system_config& config, const std::string& key, Setting value) {
  config.set(key, value);
}

inline void share_work(caf::actor_system_config& config) {
  set(config, "scheduler.policy", caf::atom("sharing"));
}

inline void use_certificates(caf::actor_system_config& config, const std::string& certificate,
                             const std::string& key, const std::string& authority) {
  config.openssl_certificate = certificate;
  config.openssl_key = key;
  config.openssl_cafile = authority;
}

class ThreadHook : public caf::thread_hook {
  virtual void started() = 0;
  void init(caf::actor_system& /*system*/) final {}
  void thread_started() final { started(); }
  void thread_terminates() final {}
};

inline std::string describe(caf::actor_system& system, const caf::error& error) {
  return system.render(error);
}

}  // namespace weir::actors::seam
