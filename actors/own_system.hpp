// An actor system set up for weir alone, as the command and the tests use it.
#pragma once

#include <memory>

namespace caf {
class actor_system;
}

namespace weir {

class OwnSystem {
 public:
  OwnSystem();
  ~OwnSystem();
  caf::actor_system& get();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace weir
