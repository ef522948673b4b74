// A column is: type (3 bytes), row count (u64), validity (a text: empty, or a byte a row), then its values
// as one text. Strings are their u32 lengths as one text, then their bytes as another.
//
// A batch is: row count (u64; nothing follows a 0), column count (u64), then each column and then times,
// watermarks, changes and positions, each behind a Presence byte.
#include "runtime/state/codec.hpp"

#include <algorithm>

namespace weir {
namespace {

enum class Presence : std::uint8_t { absent, present, same_as_times };

template <class T>
std::span<const T> values_of(const Column& column) {
  return {column.data<T>(), column.size()};
}

bool is_sound(Type type) {
  if (type.kind != TypeKind::decimal) return type.kind <= TypeKind::rest && type == Type{type.kind};
  return type.precision >= 1 && type.precision <= 38 && type.scale <= type.precision;
}

}  // namespace

void Writer::put_fields(std::span<const Field> fields) {
  put<std::uint64_t>(fields.size());
  for (const Field& field : fields) {
    put_text(field.name);
    put(field.type);
  }
}

void Writer::put_column(const Column& column) {
  put(column.type());
  put<std::uint64_t>(column.size());
  put_array(std::span(column.validity(), column.validity() != nullptr ? column.size() : 0));
  if (column.storage() != Storage::text) {
    put_text({column.data<char>(), column.size() * width_of(column.storage())});
    return;
  }
  std::vector<std::uint32_t> lengths(column.size());
  std::uint64_t total = 0;
  for (std::size_t row = 0; row < lengths.size(); ++row) {
    total += lengths[row] = static_cast<std::uint32_t>(column.data<std::string_view>()[row].size());
  }
  put_array(std::span<const std::uint32_t>(lengths));
  put(total);
  // Short strings move as one 16-byte block, which Buffer's padding allows.
  constexpr std::size_t block = 16;
  std::size_t start = bytes_.size();
  bytes_.resize(start + total + block);
  char* out = bytes_.data() + start;
  for (std::string_view text : values_of<std::string_view>(column)) {
    if (text.size() > block) {
      std::memcpy(out, text.data(), text.size());
    } else if (!text.empty()) {
      std::memcpy(out, text.data(), block);
    }
    out += text.size();
  }
  bytes_.resize(start + total);
}

void Writer::put_batch(const BatchPtr& batch) {
  put<std::uint64_t>(rows_in(batch));
  if (rows_in(batch) == 0) return;
  reserve(size() + estimate_bytes(*batch));
  auto put_part = [&](const ColumnPtr& part) {
    put(part ? Presence::present : Presence::absent);
    if (part) put_column(*batch->dense(part));
  };
  put<std::uint64_t>(batch->columns.size());
  for (const ColumnPtr& column : batch->columns) {
    if (column && column == batch->times) {
      put(Presence::same_as_times);
    } else {
      put_part(column);
    }
  }
  put_part(batch->times);
  put_part(batch->watermarks);
  put_part(batch->changes);
  put_part(batch->positions);
}

std::vector<Field> Reader::get_fields() {
  std::vector<Field> fields;
  for (std::size_t left = get_count(); left > 0; --left) {
    std::string name(get_text());
    fields.push_back({std::move(name), get<Type>()});
    require(is_sound(fields.back().type));
  }
  return fields;
}

std::shared_ptr<Column> Reader::get_column() {
  auto type = get<Type>();
  require(is_sound(type));
  std::size_t rows = get_count();
  std::string_view validity = get_text();
  std::string_view values = get_text();
  bool is_text = storage_of(type) == Storage::text;
  require(validity.empty() || validity.size() == rows);
  require(values.size() == rows * (is_text ? sizeof(std::uint32_t) : width_of(storage_of(type))));
  auto column = make_column(type, rows);
  if (is_text) {
    std::string_view text = column->store_text(get_text());
    for (std::size_t row = 0; row < rows; ++row) {
      std::uint32_t length = 0;
      std::memcpy(&length, values.data() + row * sizeof length, sizeof length);
      require(length <= text.size());
      column->data<std::string_view>()[row] = {text.data(), length};
      text.remove_prefix(length);
    }
  } else {
    values.copy(column->data<char>(), values.size());
  }
  for (std::size_t row = 0; row < validity.size(); ++row) {
    if (validity[row] == 0) column->set_null(row);
  }
  return column;
}

BatchPtr Reader::get_batch() {
  Batch batch;
  batch.slots = get<std::uint64_t>();
  if (batch.slots == 0) return nullptr;
  require(batch.slots <= std::numeric_limits<std::uint32_t>::max());
  auto get_part = [&](Presence presence) -> ColumnPtr {
    if (presence == Presence::absent) return nullptr;
    require(presence == Presence::present);
    ColumnPtr part = get_column();
    require(part->size() == batch.slots);
    return part;
  };
  std::vector<std::size_t> same_as_times;
  for (std::size_t c = 0, count = get_count(); c < count; ++c) {
    auto presence = get<Presence>();
    if (presence == Presence::same_as_times) same_as_times.push_back(c);
    batch.columns.push_back(presence == Presence::same_as_times ? nullptr : get_part(presence));
  }
  for (ColumnPtr* part : {&batch.times, &batch.watermarks, &batch.changes, &batch.positions}) {
    *part = get_part(get<Presence>());
    require(!*part || ((*part)->storage() == Storage::i64 && (*part)->validity() == nullptr));
  }
  if (batch.changes) {
    auto changes = values_of<std::uint64_t>(*batch.changes);
    require(*std::max_element(changes.begin(), changes.end()) <= static_cast<std::uint64_t>(Change::remove));
  }
  for (std::size_t c : same_as_times) batch.columns[c] = batch.times;
  return share(std::move(batch));
}

}  // namespace weir
