// Who may see the admin site.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dsl/listen_address.hpp"

namespace weir {

struct HttpRequest;
struct HttpResponse;

struct AdminAccess {
  ListenAddress address;
  /// Empty: none is asked for.
  std::string token;
  /// Names that the Host header may have, in lower case, besides those of loopback.
  std::vector<std::string> hosts;

  /// The answer to a request that may not be served.
  std::optional<HttpResponse> refusal(const HttpRequest& request) const;
};

/// From --admin, --admin-host and WEIR_ADMIN_TOKEN. Throws UsageError.
AdminAccess admin_access_from(const std::string& listen, std::vector<std::string> hosts);

}  // namespace weir
