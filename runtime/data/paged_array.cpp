#include "runtime/data/paged_array.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <new>

namespace weir {
namespace {

constexpr std::size_t cache_line = 64;
constexpr std::size_t huge_page = std::size_t{2} << 20;

std::size_t round_up(std::size_t size, std::size_t unit) { return (size + unit - 1) / unit * unit; }

/// Only an aligned range can be backed by huge pages, and mmap doesn't promise one.
char* map_huge_pages(std::size_t size) {
  void* mapped = mmap(nullptr, size + huge_page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  auto address = reinterpret_cast<std::uintptr_t>(mapped);
  std::size_t skipped = round_up(address, huge_page) - address;
  char* start = static_cast<char*>(mapped) + skipped;
  if (skipped > 0) munmap(mapped, skipped);
  munmap(start + size, huge_page - skipped);
  madvise(start, size, MADV_HUGEPAGE);
  return start;
}

}  // namespace

Pages::~Pages() {
  if (size_ >= huge_page) {
    munmap(data_, size_);
  } else {
    std::free(data_);
  }
}

void Pages::grow(std::size_t size) {
  size = round_up(std::max(size, 2 * size_), cache_line);
  Pages grown;
  if (size >= huge_page) {
    size = round_up(size, huge_page);
    grown.data_ = map_huge_pages(size);
  } else {
    grown.data_ = static_cast<char*>(std::aligned_alloc(cache_line, size));
    if (grown.data_ == nullptr) throw std::bad_alloc();
    std::memset(grown.data_ + size_, 0, size - size_);
  }
  grown.size_ = size;
  if (size_ >= huge_page) {
    if (mremap(data_, size_, size, MREMAP_MAYMOVE | MREMAP_FIXED, grown.data_) == MAP_FAILED) {
      throw std::bad_alloc();
    }
    data_ = nullptr;
    size_ = 0;
  } else if (size_ > 0) {
    std::memcpy(grown.data_, data_, size_);
  }
  *this = std::move(grown);
}

}  // namespace weir
