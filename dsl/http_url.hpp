// The parts of an http:// or https:// URL. None of them can break out of a request's head.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace weir {

struct HttpUrl {
  bool secure = false;
  /// "user:password", with its escapes undone.
  std::string credentials;
  /// The host and port as written, for the Host header.
  std::string authority;
  /// Without brackets.
  std::string host;
  std::uint16_t port = 0;
  /// The path and query, with spaces, control characters and bytes beyond ASCII escaped.
  std::string target;

  /// Throws Failure, whose message does not repeat the URL.
  static HttpUrl parse(std::string_view text);
};

}  // namespace weir
