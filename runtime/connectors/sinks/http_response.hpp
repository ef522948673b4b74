// Reading a server's answer. Alone in its file, since Beast is slow to compile.
#pragma once

#include <string>

#include "runtime/connectors/sinks/client_connection.hpp"

namespace weir {

struct HttpAnswer {
  unsigned status = 0;
  /// Whole, so that a secret in it can be masked.
  std::string body;
  std::string retry_after;
  /// Whether the connection can take another request.
  bool reusable = false;
};

/// Skips 1xx answers. Throws Unreachable unless a whole header arrives.
HttpAnswer read_http_answer(ClientConnection& connection, const ClientConnection::Wait& wait);

}  // namespace weir
