// Lets any thread wake one that waits for a descriptor. A ring is never lost, and several count as one.
#pragma once

#include <chrono>

#include "runtime/descriptor.hpp"

namespace weir {

class Doorbell {
 public:
  static constexpr std::chrono::milliseconds for_ever{-1};

  Doorbell();
  void ring() const;
  /// Until a ring, the timeout, or input on `fd`, which may be -1.
  void wait(int fd = -1, std::chrono::milliseconds timeout = for_ever) const;

 private:
  Descriptor event_;
};

}  // namespace weir
