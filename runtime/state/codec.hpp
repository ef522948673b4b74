// The bytes of snapshots and of batches on the wire. Numbers are fixed-width and little-endian.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "runtime/data/batch.hpp"

namespace weir {

static_assert(std::endian::native == std::endian::little, "the stored format is little-endian");

class Writer {
 public:
  /// T must have no padding bytes.
  template <class T>
  void put(const T& value) {
    static_assert(std::is_trivially_copyable_v<T> && !std::is_pointer_v<T>);
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof(T));
  }
  void put_text(std::string_view text) {
    put<std::uint64_t>(text.size());
    bytes_.append(text);
  }
  /// How far past a text's end `put_text_in_place` may write.
  static constexpr std::size_t slack = 16;
  /// A text of `size` bytes, which `fill` writes to the pointer that it is given.
  template <class Fill>
  void put_text_in_place(std::size_t size, Fill fill) {
    put<std::uint64_t>(size);
    std::size_t start = bytes_.size();
    bytes_.resize(start + size + slack);
    fill(bytes_.data() + start);
    bytes_.resize(start + size);
  }
  template <class T>
  void put_array(std::span<const T> values) {
    static_assert(std::is_trivially_copyable_v<T>);
    put_text({reinterpret_cast<const char*>(values.data()), values.size_bytes()});
  }
  void put_fields(std::span<const Field> fields);
  void put_column(const Column& column);
  /// Writes only the selected rows, and no hashes. A null batch is allowed.
  void put_batch(const BatchPtr& batch);

  void reserve(std::size_t bytes) { bytes_.reserve(bytes); }
  std::size_t size() const { return bytes_.size(); }
  std::string take() { return std::move(bytes_); }

 private:
  std::string bytes_;
};

/// Throws Failure rather than read past the end, and allocates no more than the bytes can justify.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : bytes_(bytes) {}

  template <class T>
  T get() {
    static_assert(std::is_trivially_copyable_v<T> && !std::is_same_v<T, bool>, "use get_flag for a bool");
    T value;
    std::memcpy(&value, take(sizeof(T)).data(), sizeof(T));
    return value;
  }
  bool get_flag() { return get<std::uint8_t>() != 0; }
  /// Points into the reader's bytes.
  std::string_view get_text() { return take(get<std::uint64_t>()); }
  template <class T>
  std::vector<T> get_array() {
    std::string_view bytes = get_text();
    require(bytes.size() % sizeof(T) == 0);
    std::vector<T> values(bytes.size() / sizeof(T));
    bytes.copy(reinterpret_cast<char*>(values.data()), bytes.size());
    return values;
  }
  /// Reads a uint64 number of items that follow, each of at least one byte.
  std::size_t get_count() {
    auto count = get<std::uint64_t>();
    require(count <= bytes_.size());
    return count;
  }
  std::vector<Field> get_fields();
  std::shared_ptr<Column> get_column();
  BatchPtr get_batch();

  bool at_end() const { return bytes_.empty(); }
  std::size_t remaining() const { return bytes_.size(); }
  /// Throws unless what was read makes sense.
  static void require(bool sound) {
    if (!sound) throw Failure("the stored data is damaged");
  }

 private:
  std::string_view take(std::size_t count) {
    require(count <= bytes_.size());
    std::string_view taken = bytes_.substr(0, count);
    bytes_.remove_prefix(count);
    return taken;
  }

  std::string_view bytes_;
};

}  // namespace weir
