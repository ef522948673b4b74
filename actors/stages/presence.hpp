// Lets a thread wait until a set of actors is gone: each holds a copy of the token.
#pragma once

#include <future>
#include <memory>

namespace weir::actors {

struct Presence {
  std::shared_ptr<void> token;
  /// Ready when the last copy of the token has been destroyed.
  std::shared_future<void> gone;

  static Presence make() {
    auto promise = std::make_shared<std::promise<void>>();
    return {std::shared_ptr<void>(promise.get(), [promise](void*) { promise->set_value(); }),
            promise->get_future().share()};
  }

  /// Gives up this copy of the token, and waits for the others.
  void wait() {
    token.reset();
    if (gone.valid()) gone.wait();
  }
};

}  // namespace weir::actors
