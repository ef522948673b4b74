// Saved keys are a uint64 count, then one column for each part of the key.
#include <algorithm>
#include <numeric>

#include "runtime/data/key_table.hpp"
#include "runtime/state/codec.hpp"

namespace weir {
namespace {

/// Saved keys are looked up this many at a time, so that their words and hashes stay in the cache.
constexpr std::size_t load_rows = 8192;

std::vector<ColumnPtr> read_columns(Reader& reader, std::span<const Type> types, std::size_t& rows) {
  // Keys of no columns take no bytes, but their owner's state follows.
  rows = reader.get<std::uint64_t>();
  Reader::require(rows <= reader.remaining() + 1);
  std::vector<ColumnPtr> columns;
  for (Type type : types) {
    columns.push_back(reader.get_column());
    Reader::require(columns.back()->type() == type && columns.back()->size() == rows);
  }
  return columns;
}

}  // namespace

void KeyTable::save(Writer& writer, std::span<const KeyId> ids) const {
  writer.put<std::uint64_t>(ids.size());
  for (const ColumnPtr& column : columns(ids)) writer.put_column(*column);
}

std::vector<KeyId> KeyTable::load(Reader& reader, KeyRange range, std::vector<std::uint32_t>* added) {
  std::size_t rows = 0;
  std::vector<ColumnPtr> columns = read_columns(reader, keys_.types(), rows);
  ColumnPtr hash_column = hash_keys(columns, rows);
  const auto* hashes = hash_column->data<std::uint64_t>();
  reserve(size_ + std::count_if(hashes, hashes + rows, [&](std::uint64_t hash) { return range.owns(hash); }));

  if (added != nullptr) added->clear();
  std::vector<KeyId> ids(rows, no_key);
  std::vector<std::uint32_t> slots(std::min(rows, load_rows));
  std::vector<KeyId> found(slots.size());
  std::vector<std::uint32_t> fresh;
  for (std::size_t slot = 0; slot < rows;) {
    std::size_t count = 0;
    for (; slot < rows && count < slots.size(); ++slot) {
      slots[count] = static_cast<std::uint32_t>(slot);
      count += range.owns(hashes[slot]) ? 1 : 0;
    }
    resolve({columns, count, slots.data(), hashes}, found.data(), added != nullptr ? &fresh : nullptr);
    for (std::size_t row = 0; row < count; ++row) ids[slots[row]] = found[row];
    for (std::uint32_t row : fresh) added->push_back(slots[row]);
  }
  return ids;
}

std::vector<KeyId> KeyTable::load_known(Reader& reader) const {
  std::size_t rows = 0;
  std::vector<ColumnPtr> columns = read_columns(reader, keys_.types(), rows);
  std::vector<KeyId> ids(rows);
  std::vector<std::uint32_t> slots;
  for (std::size_t first = 0; first < rows; first += load_rows) {
    slots.resize(std::min(load_rows, rows - first));
    std::iota(slots.begin(), slots.end(), first);
    find({columns, slots.size(), slots.data()}, ids.data() + first);
  }
  return ids;
}

}  // namespace weir
