#include "actors/cluster/probe.hpp"

#include <fmt/core.h>

#include <boost/asio/connect.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl/stream.hpp>

#include "dsl/types.hpp"

namespace weir::actors {

void probe(const ListenAddress& address, const Certificates& certificates) {
  namespace asio = boost::asio;
  using boost::system::error_code;
  constexpr std::chrono::seconds patience{3};

  asio::io_context io;
  asio::ssl::context tls(asio::ssl::context::tls_client);
  tls.load_verify_file(certificates.authority);
  tls.use_certificate_chain_file(certificates.certificate);
  tls.use_private_key_file(certificates.key, asio::ssl::context::pem);
  tls.set_verify_mode(asio::ssl::verify_peer);
  asio::ssl::stream<asio::ip::tcp::socket> stream(io, tls);

  error_code unknown;
  auto endpoints = asio::ip::tcp::resolver(io).resolve(address.host, std::to_string(address.port), unknown);
  if (unknown) throw Failure(unknown.message());
  std::string fault = fmt::format("it did not answer within {} s", patience.count());
  auto on_handshake = [&](const error_code& error) {
    if (!error) return fault.clear();
    fault = fmt::format("it is not a weir node: TLS failed ({})", error.message());
    if (SSL_get_verify_result(stream.native_handle()) == X509_V_OK) return;
    fault = fmt::format(
        "its certificate is from another cluster's authority. Every machine needs the same copy of {}",
        certificates.authority.parent_path().string());
  };
  asio::async_connect(stream.lowest_layer(), endpoints,
                      [&](const error_code& error, const auto& /*endpoint*/) {
                        if (!error)
                          return stream.async_handshake(asio::ssl::stream_base::client, on_handshake);
                        fault = fmt::format("{}; is `weir node` listening there?", error.message());
                      });
  io.run_for(patience);
  if (!fault.empty()) throw Failure(fault);
}

}  // namespace weir::actors
