// Pieces on their way from a connector's own thread to `poll`. Pushing never blocks: a reader asks `full`
// before it reads, so it never holds input that has nowhere to go. Thread-safe.
#pragma once

#include <deque>
#include <functional>
#include <mutex>
#include <optional>

#include "runtime/connectors/sources/connector.hpp"

namespace weir {

class Inbox {
 public:
  static constexpr std::size_t usual_bytes = 3 << 20;

  /// Wakes `owner` when a piece comes after a `pop` that found none.
  explicit Inbox(const Connector& owner, std::size_t most_bytes = usual_bytes)
      : owner_(owner), most_bytes_(most_bytes) {}

  /// Called from `pop` when an inbox that was found full has half emptied. Set and cleared by its reader.
  void on_room(std::function<void()> room);
  bool full();
  void push(Piece piece);
  std::optional<Piece> pop();
  bool holds(const std::string& partition) const;

 private:
  const Connector& owner_;
  const std::size_t most_bytes_;
  mutable std::mutex mutex_;
  std::function<void()> room_;
  std::deque<Piece> pieces_;
  std::size_t bytes_ = 0;
  bool reader_waits_ = false;
  bool owner_waits_ = true;
};

}  // namespace weir
