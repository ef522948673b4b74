#include "runtime/data/buffer.hpp"

#include <algorithm>
#include <cstdlib>
#include <new>
#include <utility>

namespace weir {

Buffer::~Buffer() { std::free(data_); }

void Buffer::swap(Buffer& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  std::swap(capacity_, other.capacity_);
}

void Buffer::grow(std::size_t capacity) {
  capacity = std::max(capacity, 2 * capacity_);
  void* moved = std::realloc(data_, capacity + padding);
  if (moved == nullptr) throw std::bad_alloc();
  data_ = static_cast<char*>(moved);
  capacity_ = capacity;
}

}  // namespace weir
