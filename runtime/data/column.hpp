// A flat array of one type. Whoever makes it fills it; once shared, it never changes.
//
// A NULL's slot holds zero or an empty string, so loops may ignore validity where that is harmless.
// Each non-empty string points into a Buffer that the column keeps alive, so Buffer::padding bytes past
// its end can be read. An empty string's pointer may be null.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "dsl/types.hpp"
#include "runtime/data/buffer.hpp"

namespace weir {

/// i64 holds ints, timestamps, booleans (0 or 1) and unscaled decimals of up to 18 digits.
enum class Storage : std::uint8_t { i64, f64, i128, text };

constexpr Storage storage_of(Type type) {
  switch (type.kind) {
    case TypeKind::floating: return Storage::f64;
    case TypeKind::decimal: return type.precision > 18 ? Storage::i128 : Storage::i64;
    case TypeKind::string:
    case TypeKind::rest: return Storage::text;
    default: return Storage::i64;
  }
}

constexpr std::size_t width_of(Storage storage) {
  return storage == Storage::i64 || storage == Storage::f64 ? 8 : 16;
}

/// Calls `body` with a zero of the C++ type that holds `storage`.
template <class Body>
decltype(auto) with_storage(Storage storage, Body&& body) {
  switch (storage) {
    case Storage::i64: return body(std::int64_t{});
    case Storage::f64: return body(double{});
    case Storage::i128: return body(Int128{});
    case Storage::text: break;
  }
  return body(std::string_view{});
}

/// Row numbers.
using Rows = std::span<const std::uint32_t>;

class Column {
 public:
  /// The values start uninitialised, and none is NULL.
  explicit Column(Type type, std::size_t size = 0);

  Type type() const { return type_; }
  Storage storage() const { return storage_of(type_); }
  std::size_t size() const { return size_; }

  template <class T>
  T* data() {
    return values_.as<T>();
  }
  template <class T>
  const T* data() const {
    return values_.as<T>();
  }

  /// A byte for each row: 1 for a value, 0 for NULL. May be null when no row is NULL.
  const std::uint8_t* validity() const { return validity_.as<std::uint8_t>(); }
  /// Makes the bytes, all 1, if there are none.
  std::uint8_t* mutable_validity();
  bool is_null(std::size_t row) const { return validity() != nullptr && validity()[row] == 0; }
  /// Also zeroes the slot.
  void set_null(std::size_t row);

  /// New rows are uninitialised and not NULL.
  void resize(std::size_t size);

  /// Room for string bytes that lives as long as the column and never moves.
  char* allocate_text(std::size_t size);
  std::string_view store_text(std::string_view text);
  /// Keeps alive what this column's strings point into.
  void retain(BufferPtr text);
  void retain_text_of(const Column& other);

  /// One value at a time: for tests, literals and the embedding interface. Decimals are at the type's scale.
  Value get(std::size_t row) const;
  void set(std::size_t row, const Value& value);
  void append(const Value& value);

  /// Appends rows of a column of the same type. Strings are shared, not copied.
  void append(const Column& from, Rows rows);
  void append(const Column& from, std::size_t first, std::size_t count);

 private:
  Type type_;
  std::size_t size_ = 0;
  Buffer values_;
  Buffer validity_;
  std::vector<BufferPtr> text_;
  /// The block of `text_` that allocate_text is filling.
  Buffer* open_block_ = nullptr;
};

using ColumnPtr = std::shared_ptr<const Column>;

inline std::shared_ptr<Column> make_column(Type type, std::size_t size = 0) {
  return std::make_shared<Column>(type, size);
}

/// The given rows, in their order. Null for a null column.
ColumnPtr take(const ColumnPtr& column, Rows rows);

}  // namespace weir
