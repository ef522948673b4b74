#include "runtime/connectors/sources/inbox.hpp"

#include <algorithm>
#include <utility>

namespace weir {
namespace {

std::size_t cost_of(const Piece& piece) { return piece.bytes + sizeof(Piece); }

}  // namespace

void Inbox::on_room(std::function<void()> room) {
  std::lock_guard lock(mutex_);
  room_ = std::move(room);
}

bool Inbox::full() {
  std::lock_guard lock(mutex_);
  reader_waits_ |= bytes_ >= most_bytes_;
  return bytes_ >= most_bytes_;
}

void Inbox::push(Piece piece) {
  std::unique_lock lock(mutex_);
  bytes_ += cost_of(piece);
  pieces_.push_back(std::move(piece));
  if (!std::exchange(owner_waits_, false)) return;
  lock.unlock();
  owner_.wake();
}

std::optional<Piece> Inbox::pop() {
  std::lock_guard lock(mutex_);
  owner_waits_ = pieces_.empty();
  if (pieces_.empty()) return std::nullopt;
  Piece piece = std::move(pieces_.front());
  pieces_.pop_front();
  bytes_ -= cost_of(piece);
  if (bytes_ <= most_bytes_ / 2 && std::exchange(reader_waits_, false) && room_) room_();
  return piece;
}

bool Inbox::holds(const std::string& partition) const {
  std::lock_guard lock(mutex_);
  return std::any_of(pieces_.begin(), pieces_.end(),
                     [&](const Piece& piece) { return piece.partition == partition; });
}

}  // namespace weir
