// SIGHUP, SIGINT and SIGTERM as events to wait for, so that no code runs in a signal handler.
#pragma once

#include <chrono>
#include <cstdint>

#include "runtime/descriptor.hpp"

namespace weir {

class Signals {
 public:
  enum class Event : std::uint8_t { none, reload, stop, abort };

  /// Make it before any thread starts, since threads inherit the blocked signals.
  Signals();

  /// Readable when `next` has something.
  int descriptor() const { return pending_.get(); }
  /// The first SIGINT or SIGTERM means stop, and the second abort. A third ends the process there and then.
  Event next();

 private:
  Descriptor pending_;
  int stops_ = 0;
  std::chrono::steady_clock::time_point last_stop_;
};

}  // namespace weir
