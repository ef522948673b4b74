#include "runtime/connectors/block.hpp"

#include <mutex>
#include <vector>

namespace weir {
namespace {

class BlockPool {
 public:
  /// Blocks may be given back while the program exits, so each keeps the pool alive.
  static std::shared_ptr<Buffer> take(std::size_t bytes) {
    static const auto pool = std::make_shared<BlockPool>();
    std::unique_ptr<Buffer> buffer = pool->reuse();
    if (!buffer) buffer = std::make_unique<Buffer>(bytes);
    return {buffer.release(), [home = pool](Buffer* used) { home->keep(std::unique_ptr<Buffer>(used)); }};
  }

 private:
  static constexpr std::size_t most_kept = 48;

  /// The last one in, which is the likeliest to be in a cache.
  std::unique_ptr<Buffer> reuse() {
    std::lock_guard lock(mutex_);
    if (free_.empty()) return nullptr;
    std::unique_ptr<Buffer> buffer = std::move(free_.back());
    free_.pop_back();
    return buffer;
  }
  void keep(std::unique_ptr<Buffer> buffer) {
    std::lock_guard lock(mutex_);
    if (free_.size() < most_kept) free_.push_back(std::move(buffer));
  }

  std::mutex mutex_;
  std::vector<std::unique_ptr<Buffer>> free_;
};

}  // namespace

Block::Block() : buffer_(BlockPool::take(headroom + capacity)) {}

}  // namespace weir
