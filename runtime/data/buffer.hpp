// Uninitialised bytes, followed by padding that may be read and overwritten, so that loops can move
// whole vectors without a tail.
#pragma once

#include <cstddef>
#include <memory>
#include <string_view>

namespace weir {

class Buffer {
 public:
  static constexpr std::size_t padding = 64;

  Buffer() = default;
  explicit Buffer(std::size_t size) { resize(size); }
  Buffer(Buffer&& other) noexcept { swap(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    swap(other);
    return *this;
  }
  ~Buffer();

  char* data() { return data_; }
  const char* data() const { return data_; }
  std::size_t size() const { return size_; }
  std::size_t capacity() const { return capacity_; }
  bool empty() const { return size_ == 0; }
  std::string_view view() const { return {data_, size_}; }

  template <class T>
  T* as() {
    return reinterpret_cast<T*>(data_);
  }
  template <class T>
  const T* as() const {
    return reinterpret_cast<const T*>(data_);
  }

  /// Growing keeps the contents but may move them, and at least doubles the capacity.
  void reserve(std::size_t capacity) {
    if (capacity > capacity_ || data_ == nullptr) grow(capacity);
  }
  void resize(std::size_t size) {
    reserve(size);
    size_ = size;
  }
  /// Adds `count` bytes at the end, and returns the first.
  char* extend(std::size_t count) {
    resize(size_ + count);
    return data_ + size_ - count;
  }
  void append(std::string_view bytes) { bytes.copy(extend(bytes.size()), bytes.size()); }
  void clear() { size_ = 0; }
  void swap(Buffer& other) noexcept;

 private:
  void grow(std::size_t capacity);

  char* data_ = nullptr;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

using BufferPtr = std::shared_ptr<const Buffer>;

}  // namespace weir
