#include "runtime/connectors/sinks/client_connection.hpp"

#include <fmt/core.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <atomic>
#include <climits>
#include <thread>

#include "dsl/listen_address.hpp"
#include "runtime/connectors/sinks/outage.hpp"
#include "runtime/connectors/sinks/without_sigpipe.hpp"

namespace weir {
namespace {

using Addresses = std::shared_ptr<addrinfo>;

int look_up(const std::string& host, std::uint16_t port, int flags, Addresses& addresses) {
  addrinfo hints{.ai_flags = flags, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  int error = ::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found);
  if (error == 0) addresses.reset(found, ::freeaddrinfo);
  return error;
}

Addresses resolve(const Endpoint& endpoint, const std::stop_token& stop) {
  if (Addresses numeric; look_up(endpoint.host, endpoint.port, AI_NUMERICHOST, numeric) == 0) return numeric;
  // getaddrinfo can't be interrupted, so it gets a thread that may be left behind.
  struct Question {
    Descriptor answered{::eventfd(0, EFD_CLOEXEC)};
    Addresses addresses;
    std::atomic<int> error = EAI_AGAIN;
  };
  auto question = std::make_shared<Question>();
  std::thread([question, host = endpoint.host, port = endpoint.port] {
    question->error = look_up(host, port, 0, question->addresses);
    ::eventfd_write(question->answered.get(), 1);
  }).detach();
  wait_for(question->answered.get(), POLLIN, 2 * connect_patience, stop);
  if (int error = question->error; error != 0) {
    throw Unreachable(fmt::format("cannot find the host {}: {}", endpoint.host, ::gai_strerror(error)));
  }
  return question->addresses;
}

/// Zero, or why not.
int connect_to(const Descriptor& socket, const addrinfo& address, const std::stop_token& stop) {
  if (::connect(socket.get(), address.ai_addr, address.ai_addrlen) != 0 && errno != EINPROGRESS) return errno;
  int error = ETIMEDOUT;
  socklen_t size = sizeof error;
  if (wait_for(socket.get(), POLLOUT, connect_patience, stop))
    ::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  return error;
}

std::string tls_error() {
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "unknown cause";
}

}  // namespace

std::string Endpoint::text() const { return ListenAddress{host, port}.text(); }

std::shared_ptr<SSL_CTX> tls_client_context(const std::string& ca_file) {
  std::shared_ptr<SSL_CTX> context(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  if (!context) throw Failure("cannot set up TLS: " + tls_error());
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  if (ca_file.empty()) {
    SSL_CTX_set_default_verify_paths(context.get());
  } else if (SSL_CTX_load_verify_file(context.get(), ca_file.c_str()) != 1) {
    throw Failure(fmt::format("cannot read certificates from {}: {}", ca_file, tls_error()));
  }
  return context;
}

ConnectionLost::ConnectionLost(const std::string& peer, int system_error)
    : Unreachable(
          fmt::format("lost the connection to {}: {}", peer, std::generic_category().message(system_error))),
      error(system_error) {}

ClientConnection::ClientConnection(const Endpoint& endpoint, const std::stop_token& stop)
    : peer_(endpoint.text()) {
  Addresses addresses = resolve(endpoint, stop);
  int error = EHOSTUNREACH;
  for (const addrinfo* address = addresses.get(); address != nullptr && error != 0;
       address = address->ai_next) {
    socket_ = Descriptor(::socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    error = socket_ ? connect_to(socket_, *address, stop) : errno;
  }
  if (error != 0)
    throw Unreachable(fmt::format("cannot connect to {}: {}", peer_, std::generic_category().message(error)));
  const int on = 1;
  ::setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  ::setsockopt(socket_.get(), SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
  if (endpoint.tls) shake_hands(endpoint, stop);
}

void ClientConnection::shake_hands(const Endpoint& endpoint, const std::stop_token& stop) {
  tls_.reset(SSL_new(endpoint.tls.get()), SSL_free);
  if (!tls_ || SSL_set_fd(tls_.get(), socket_.get()) != 1) throw Failure("cannot set up TLS: " + tls_error());
  // A certificate lists addresses apart from names, and only a name may be announced.
  if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls_.get()), endpoint.host.c_str()) != 1) {
    if (SSL_set1_host(tls_.get(), endpoint.host.c_str()) != 1)
      throw Failure("cannot set up TLS: " + tls_error());
    SSL_set_tlsext_host_name(tls_.get(), endpoint.host.c_str());
  }
  try {
    auto wait = [&](short events) {
      if (!wait_for(socket_.get(), events, connect_patience, stop)) throw ConnectionLost(peer_, ETIMEDOUT);
    };
    if (transfer(
            0, [this] { return SSL_connect(tls_.get()); }, wait) == 0)
      throw ConnectionLost(peer_, ECONNRESET);
  } catch (const ConnectionLost& lost) {
    if (lost.error != EPROTO) throw;
    if (long verdict = SSL_get_verify_result(tls_.get()); verdict != X509_V_OK) {
      throw HandshakeRefused(fmt::format(
          "the certificate of {} is not trusted: {}; a private authority's certificate can be named in ca",
          peer_, X509_verify_cert_error_string(verdict)));
    }
    throw HandshakeRefused(fmt::format("TLS with {} failed: {}", peer_, tls_error()));
  }
}

std::size_t ClientConnection::transfer(short events, const std::function<long()>& call, const Wait& wait) {
  std::optional<WithoutSigpipe> guard;
  if (tls_) guard.emplace();
  for (;;) {
    if (tls_) ERR_clear_error();
    errno = 0;
    long moved = call();
    int error = errno;
    if (moved > 0) return static_cast<std::size_t>(moved);
    if (!tls_) {
      if (moved == 0) return 0;
      if (error != EAGAIN && error != EINTR) throw ConnectionLost(peer_, error);
      wait(events);
      continue;
    }
    switch (SSL_get_error(tls_.get(), static_cast<int>(moved))) {
      case SSL_ERROR_WANT_READ: wait(POLLIN); break;
      case SSL_ERROR_WANT_WRITE: wait(POLLOUT); break;
      case SSL_ERROR_ZERO_RETURN: return 0;
      case SSL_ERROR_SYSCALL: throw ConnectionLost(peer_, error != 0 ? error : ECONNRESET);
      default:
        if (ERR_GET_REASON(ERR_peek_last_error()) == SSL_R_UNEXPECTED_EOF_WHILE_READING) return 0;
        throw ConnectionLost(peer_, EPROTO);
    }
  }
}

std::size_t ClientConnection::send_some(std::string_view bytes, const Wait& wait) {
  bytes = bytes.substr(0, INT_MAX);
  auto call = [&]() -> long {
    if (tls_) return SSL_write(tls_.get(), bytes.data(), static_cast<int>(bytes.size()));
    return ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  };
  std::size_t sent = transfer(POLLOUT, call, wait);
  if (sent == 0) throw ConnectionLost(peer_, EPIPE);
  return sent;
}

void ClientConnection::send(std::string_view bytes, const Wait& wait) {
  while (!bytes.empty()) bytes.remove_prefix(send_some(bytes, wait));
}

std::size_t ClientConnection::receive(std::span<char> room, const Wait& wait) {
  auto call = [&]() -> long {
    if (tls_) return SSL_read(tls_.get(), room.data(), static_cast<int>(room.size()));
    return ::recv(socket_.get(), room.data(), room.size(), 0);
  };
  return transfer(POLLIN, call, wait);
}

}  // namespace weir
