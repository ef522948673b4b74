#include "dsl/listen_address.hpp"

#include <arpa/inet.h>

#include <charconv>

namespace weir {

std::optional<ListenAddress> ListenAddress::parse(std::string_view text) {
  ListenAddress address;
  if (std::size_t colon = text.rfind(':'); colon != std::string_view::npos) {
    std::string_view host = text.substr(0, colon);
    if (host.starts_with('[') && host.ends_with(']')) {
      host = host.substr(1, host.size() - 2);
    } else if (host.find_first_of(":/ ") != std::string_view::npos) {
      return std::nullopt;
    }
    if (!host.empty()) address.host = host;
    text.remove_prefix(colon + 1);
  }
  auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), address.port);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return address;
}

bool ListenAddress::loopback() const {
  in_addr v4{};
  if (inet_pton(AF_INET, host.c_str(), &v4) == 1) return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET;
  in6_addr v6{};
  if (inet_pton(AF_INET6, host.c_str(), &v6) == 1) return IN6_IS_ADDR_LOOPBACK(&v6);
  return host == "localhost";
}

std::string ListenAddress::text() const {
  return (host.find(':') == std::string::npos ? host : "[" + host + "]") + ":" + std::to_string(port);
}

}  // namespace weir
