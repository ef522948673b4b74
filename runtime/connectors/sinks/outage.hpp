// How a sink waits. Every wait here ends in Abandoned soon after the stop token is set, and each outage is
// reported once, however long it lasts.
#pragma once

#include <chrono>
#include <functional>
#include <mutex>
#include <stop_token>
#include <string>

#include "runtime/connectors/sink.hpp"

namespace weir {

using Patience = std::chrono::milliseconds;
/// For connecting, and for each check while a sink opens.
inline constexpr Patience connect_patience{5000};
/// How long the other end may take nothing before that counts as trouble.
inline constexpr Patience stall_patience{3000};

/// Whether the descriptor got ready for poll's `events`, or failed, in time. With -1, only sleeps.
bool wait_for(int descriptor, short events, Patience patience, const std::stop_token& stop);

class Outage {
 public:
  explicit Outage(ConnectorContext context) : context_(std::move(context)) {}

  /// Calls `attempt`, with growing pauses, until it does not throw Unreachable.
  void retry(const std::stop_token& stop, const std::function<void()>& attempt);
  /// Waits for as long as it takes. A long wait is an outage with this cause.
  void wait(int descriptor, short events, std::string_view cause, const std::stop_token& stop);

  void begin(std::string cause);
  void end();
  /// Empty when all is well. Thread-safe.
  std::string cause() const;

 private:
  ConnectorContext context_;
  mutable std::mutex mutex_;
  std::string cause_;
  /// When the log last heard of an outage, and whether that one is still going on.
  std::optional<std::chrono::steady_clock::time_point> said_at_;
  bool said_ = false;
};

}  // namespace weir
