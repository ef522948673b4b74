// The only door to Boost.Asio, which is slow to compile: an event loop, a listening socket, and a connected
// one that may or may not speak TLS. Callbacks run on the loop's thread, and so must calls, except `post`.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "runtime/connectors/net/listening.hpp"

namespace weir {

struct Transfer {
  enum class Outcome : std::uint8_t { done, would_block, cancelled, end_of_input, failed };
  Outcome outcome = Outcome::done;
  std::size_t bytes = 0;
};

/// It must outlive the calls it has begun, which `close` brings to an end.
class Wire {
 public:
  using Done = std::function<void(Transfer)>;

  virtual ~Wire() = default;
  virtual std::string peer() const = 0;
  virtual void shake_hands(Done done) = 0;
  virtual void read(std::span<char> into, Done done) = 0;
  /// Takes only what is there. Not while a `read` is under way.
  virtual Transfer read_now(std::span<char> into) = 0;
  virtual bool has_unread() const = 0;
  /// May write only the first of the bytes.
  virtual void write(std::span<const char> bytes, Done done) = 0;
  virtual void cancel() = 0;
  virtual void end_output() = 0;
  virtual void close() = 0;
};

class ServerSocket {
 public:
  enum class Accepted : std::uint8_t { client, nobody_waits, no_descriptor };

  /// Binds and listens, or throws Failure.
  static std::unique_ptr<ServerSocket> open(const ListenOptions& options);
  virtual ~ServerSocket() = default;

  virtual ListenAddress address() const = 0;
  /// Runs callbacks until `stop`.
  virtual void run() = 0;
  virtual void stop() = 0;
  virtual void post(std::function<void()> task) = 0;
  virtual void after(std::chrono::milliseconds delay, std::function<void()> task) = 0;

  virtual void when_client_waits(std::function<void()> task) = 0;
  virtual Accepted accept(std::unique_ptr<Wire>& wire) = 0;
  virtual void stop_listening() = 0;
};

}  // namespace weir
