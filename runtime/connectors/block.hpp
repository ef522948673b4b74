// Memory to read into. It comes from a pool, so that in a steady flow no page is faulted in.
#pragma once

#include <memory>
#include <string_view>

#include "runtime/data/buffer.hpp"

namespace weir {

class Block {
 public:
  /// Smaller blocks cost more messages and wake-ups; larger ones no longer fit a core's own cache.
  static constexpr std::size_t capacity = 640 << 10;
  /// May be written in front of `data`, for the end of the block before.
  static constexpr std::size_t headroom = 16 << 10;

  Block();
  char* data() { return buffer_->data() + headroom; }
  std::string_view view() const { return {buffer_->data() + headroom, size}; }
  /// The memory goes back to the pool when the last user lets go of it.
  BufferPtr release() { return std::move(buffer_); }

  /// How much has been read.
  std::size_t size = 0;

 private:
  std::shared_ptr<Buffer> buffer_;
};

}  // namespace weir
