#pragma once

#include "dsl/types.hpp"

namespace weir {

/// The other end of a source or sink is down, and may come back. A reload is then refused, but a live job
/// that is starting waits for it.
class Unreachable : public Failure {
 public:
  using Failure::Failure;
};

}  // namespace weir
