#include "runtime/data/block_pool.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <new>
#include <set>

#include "runtime/data/paged_array.hpp"

namespace weir {
namespace {

constexpr std::size_t cache_line = 64;
constexpr std::size_t smallest_pooled = std::size_t{32} << 10;
constexpr std::size_t page_bytes = std::size_t{2} << 20;
/// Tables that grow free pages as fast as they ask for them, and a fresh page is slow to touch.
constexpr std::size_t most_spare_pages = 4;

/// A buddy allocator: a free block is split in halves to make smaller ones, and joins its other half again.
class Pool {
 public:
  char* take(std::size_t bytes) {
    std::size_t size = bytes;
    char* block = nullptr;
    bool used_before = false;
    {
      std::scoped_lock lock(mutex_);
      while (size < page_bytes && free_of(size).empty()) size *= 2;
      used_before = size <= page_bytes && !free_of(size).empty();
      if (used_before) {
        block = free_of(size).extract(free_of(size).begin()).value();
      } else {
        Pages pages;
        pages.grow(std::max(bytes, page_bytes));
        block = pages.data();
        pages_.emplace(block, std::move(pages));
      }
      for (std::size_t half = size / 2; half >= bytes; half /= 2) free_of(half).insert(block + half);
    }
    if (used_before) std::memset(block, 0, bytes);
    return block;
  }

  void give_back(char* block, std::size_t bytes) {
    std::scoped_lock lock(mutex_);
    for (; bytes < page_bytes; bytes *= 2) {
      char* other = (reinterpret_cast<std::uintptr_t>(block) & bytes) != 0 ? block - bytes : block + bytes;
      if (free_of(bytes).erase(other) == 0) return void(free_of(bytes).insert(block));
      block = std::min(block, other);
    }
    std::set<char*>& spare = free_of(page_bytes);
    if (bytes == page_bytes && spare.size() < most_spare_pages) {
      spare.insert(block);
    } else {
      pages_.erase(block);
    }
    if (pages_.size() > spare.size()) return;
    spare.clear();
    pages_.clear();
  }

 private:
  std::set<char*>& free_of(std::size_t bytes) { return free_[std::countr_zero(bytes / smallest_pooled)]; }

  std::mutex mutex_;
  std::map<char*, Pages> pages_;
  std::array<std::set<char*>, std::countr_zero(page_bytes / smallest_pooled) + 1> free_;
};

/// Never destroyed: a host's static objects may outlive ours, and still hold blocks.
Pool& pool() {
  static auto* only = new Pool();
  return *only;
}

}  // namespace

void* allocate_block(std::size_t bytes) {
  if (bytes >= smallest_pooled) return pool().take(bytes);
  // Aligning by hand is several times faster than aligned_alloc. The byte before the block says by how much.
  auto* start = static_cast<unsigned char*>(std::malloc(bytes + cache_line));
  if (start == nullptr) throw std::bad_alloc();
  std::size_t skipped = cache_line - reinterpret_cast<std::uintptr_t>(start) % cache_line;
  start[skipped - 1] = static_cast<unsigned char>(skipped);
  return std::memset(start + skipped, 0, bytes);
}

void free_block(void* block, std::size_t bytes) {
  if (bytes >= smallest_pooled) return pool().give_back(static_cast<char*>(block), bytes);
  auto* aligned = static_cast<unsigned char*>(block);
  std::free(aligned - aligned[-1]);
}

}  // namespace weir
