#include "runtime/data/column.hpp"

#include <algorithm>
#include <cstring>

namespace weir {
namespace {

constexpr std::size_t smallest_text_block = 192;
constexpr std::size_t largest_text_block = 256 * 1024;

void append_validity(Column& to, std::size_t at, const Column& from, Rows rows) {
  const std::uint8_t* valid = from.validity();
  if (valid == nullptr) return;
  std::uint8_t* out = to.mutable_validity() + at;
  for (std::size_t i = 0; i < rows.size(); ++i) out[i] = valid[rows[i]];
}

}  // namespace

Column::Column(Type type, std::size_t size) : type_(type) { resize(size); }

std::uint8_t* Column::mutable_validity() {
  if (validity() == nullptr) {
    validity_.resize(size_);
    std::memset(validity_.data(), 1, size_);
  }
  return validity_.as<std::uint8_t>();
}

void Column::set_null(std::size_t row) {
  mutable_validity()[row] = 0;
  with_storage(storage(), [&]<class T>(T zero) { data<T>()[row] = zero; });
}

void Column::resize(std::size_t size) {
  values_.resize(size * width_of(storage()));
  if (validity() != nullptr) {
    validity_.resize(size);
    if (size > size_) std::memset(validity_.data() + size_, 1, size - size_);
  }
  size_ = size;
}

char* Column::allocate_text(std::size_t size) {
  if (open_block_ == nullptr || open_block_->capacity() - open_block_->size() < size) {
    std::size_t usual = open_block_ == nullptr ? smallest_text_block : 4 * open_block_->capacity();
    auto block = std::make_shared<Buffer>();
    block->reserve(std::max(size, std::min(usual, largest_text_block)));
    open_block_ = block.get();
    text_.push_back(std::move(block));
  }
  return open_block_->extend(size);
}

std::string_view Column::store_text(std::string_view text) {
  if (text.empty()) return {};
  char* copy = allocate_text(text.size());
  text.copy(copy, text.size());
  return {copy, text.size()};
}

void Column::retain(BufferPtr text) {
  if (!text_.empty() && text_.back() == text) return;
  // Repeats are dropped whenever the list would have to grow, which keeps it near its distinct size.
  if (text_.size() == text_.capacity() && text_.size() >= 8) {
    std::sort(text_.begin(), text_.end());
    text_.erase(std::unique(text_.begin(), text_.end()), text_.end());
    text_.reserve(2 * text_.size());
  }
  text_.push_back(std::move(text));
}

void Column::retain_text_of(const Column& other) {
  if (&other == this) return;
  for (const BufferPtr& text : other.text_) retain(text);
}

Value Column::get(std::size_t row) const {
  if (is_null(row)) return {};
  switch (type_.kind) {
    case TypeKind::boolean: return data<std::int64_t>()[row] != 0;
    case TypeKind::integer: return data<std::int64_t>()[row];
    case TypeKind::floating: return data<double>()[row];
    case TypeKind::timestamp: return Timestamp{data<Micros>()[row]};
    case TypeKind::decimal:
      return Decimal{storage() == Storage::i128 ? data<Int128>()[row] : data<std::int64_t>()[row],
                     type_.scale};
    case TypeKind::string:
    case TypeKind::rest: break;
  }
  return std::string(data<std::string_view>()[row]);
}

void Column::set(std::size_t row, const Value& value) {
  if (std::holds_alternative<std::monostate>(value)) return set_null(row);
  auto as = [&]<class T>(std::in_place_type_t<T>) -> const T& {
    if (const T* held = std::get_if<T>(&value)) return *held;
    throw Failure("a value of another type was given for a column of type " + to_string(type_));
  };
  switch (type_.kind) {
    case TypeKind::boolean: data<std::int64_t>()[row] = as(std::in_place_type<bool>) ? 1 : 0; break;
    case TypeKind::integer: data<std::int64_t>()[row] = as(std::in_place_type<std::int64_t>); break;
    case TypeKind::floating: data<double>()[row] = as(std::in_place_type<double>); break;
    case TypeKind::timestamp: data<Micros>()[row] = as(std::in_place_type<Timestamp>).micros; break;
    case TypeKind::decimal: {
      Int128 unscaled = as(std::in_place_type<Decimal>).unscaled;
      if (storage() == Storage::i128) {
        data<Int128>()[row] = unscaled;
      } else {
        data<std::int64_t>()[row] = static_cast<std::int64_t>(unscaled);
      }
      break;
    }
    case TypeKind::string:
    case TypeKind::rest: data<std::string_view>()[row] = store_text(as(std::in_place_type<std::string>));
  }
  if (validity() != nullptr) mutable_validity()[row] = 1;
}

void Column::append(const Value& value) {
  resize(size_ + 1);
  set(size_ - 1, value);
}

void Column::append(const Column& from, Rows rows) {
  std::size_t at = size_;
  resize(at + rows.size());
  with_storage(storage(), [&]<class T>(T) {
    const T* in = from.data<T>();
    T* out = data<T>() + at;
    for (std::size_t i = 0; i < rows.size(); ++i) out[i] = in[rows[i]];
  });
  append_validity(*this, at, from, rows);
  retain_text_of(from);
}

void Column::append(const Column& from, std::size_t first, std::size_t count) {
  std::size_t at = size_;
  std::size_t width = width_of(storage());
  resize(at + count);
  std::memcpy(values_.data() + at * width, from.values_.data() + first * width, count * width);
  if (from.validity() != nullptr) std::memcpy(mutable_validity() + at, from.validity() + first, count);
  retain_text_of(from);
}

ColumnPtr take(const ColumnPtr& column, Rows rows) {
  if (!column) return nullptr;
  auto taken = make_column(column->type());
  taken->append(*column, rows);
  return taken;
}

}  // namespace weir
