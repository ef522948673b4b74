// Where a server listens. A bare port means loopback, so nothing is exposed unless a host is written.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace weir {

struct ListenAddress {
  /// A name or a numeric address, without brackets.
  std::string host = "127.0.0.1";
  /// 0 lets the system choose.
  std::uint16_t port = 0;

  /// Reads "9000", ":9000", "host:9000" or "[::1]:9000".
  static std::optional<ListenAddress> parse(std::string_view text);
  /// "localhost", 127.0.0.0/8 or ::1. Any other name counts as reachable from outside.
  bool loopback() const;
  std::string text() const;
};

}  // namespace weir
