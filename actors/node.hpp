// `weir node`: hosts actors for any number of jobs that are launched elsewhere.
#pragma once

#include <cstdint>
#include <memory>

#include "dsl/listen_address.hpp"
#include "runtime/log.hpp"

namespace weir {

class NodeServer {
 public:
  /// Throws Failure if it can't listen.
  NodeServer(const ListenAddress& address, const Log& log);
  /// Drops every job's actors.
  ~NodeServer();

  std::uint16_t port() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace weir
