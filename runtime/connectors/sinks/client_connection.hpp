// A TCP connection that a sink makes, with or without TLS. Its socket never blocks: the caller does the
// waiting, and so keeps an eye on its stop token.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <stop_token>
#include <string>

#include "runtime/connectors/sink.hpp"
#include "runtime/descriptor.hpp"

struct ssl_st;
struct ssl_ctx_st;

namespace weir {

struct Endpoint {
  /// Without brackets.
  std::string host;
  std::uint16_t port = 0;
  /// Null for a plain connection.
  std::shared_ptr<ssl_ctx_st> tls;

  std::string text() const;
};

/// Verifies servers against the certificates of a PEM file, or without one against the system's.
std::shared_ptr<ssl_ctx_st> tls_client_context(const std::string& ca_file);

/// An open connection has failed.
class ConnectionLost : public Unreachable {
 public:
  ConnectionLost(const std::string& peer, int system_error);
  int error;
};

/// The server is there, but can't be trusted or talked to.
class HandshakeRefused : public Unreachable {
 public:
  using Unreachable::Unreachable;
};

class ClientConnection {
 public:
  /// Returns once the socket is ready for poll's `events`, or throws.
  using Wait = std::function<void(short events)>;

  /// Throws Unreachable within about connect_patience for each address.
  ClientConnection(const Endpoint& endpoint, const std::stop_token& stop);

  int descriptor() const { return socket_.get(); }
  /// Sends at least one byte, and returns how many.
  std::size_t send_some(std::string_view bytes, const Wait& wait);
  void send(std::string_view bytes, const Wait& wait);
  /// Zero at the end of the stream.
  std::size_t receive(std::span<char> room, const Wait& wait);

 private:
  void shake_hands(const Endpoint& endpoint, const std::stop_token& stop);
  std::size_t transfer(short events, const std::function<long()>& call, const Wait& wait);

  std::string peer_;
  Descriptor socket_;
  std::shared_ptr<ssl_st> tls_;
};

}  // namespace weir
