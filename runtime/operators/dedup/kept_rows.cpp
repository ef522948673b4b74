// Saved, for each section of keys: an array (u32) of the keys that hold a row, by their place in the section,
// and then those rows as a batch.
#include "runtime/operators/dedup/kept_rows.hpp"

#include <numeric>

namespace weir {
namespace {

std::vector<Type> row_types(const Schema& schema) {
  std::vector<Type> types;
  for (const Field& field : schema.fields) types.push_back(field.type);
  if (schema.has_event_time) types.insert(types.end(), 2, Type::timestamp());
  return types;
}

}  // namespace

KeptRows::KeptRows(const Schema& schema)
    : field_count_(schema.fields.size()),
      has_time_(schema.has_event_time),
      rows_(row_types(schema)),
      time_word_(has_time_ ? rows_.word_of(field_count_) : 0) {}

void KeptRows::offer(const Batch& batch, const RowTimes& times, std::size_t id_limit) {
  places_.grow_to(id_limit);
  offered_columns_ = batch.columns;
  offered_columns_.resize(field_count_);
  if (has_time_) offered_columns_.insert(offered_columns_.end(), {batch.times, times.watermarks(batch)});
  KeyRows rows = KeyRows::of(batch, offered_columns_);
  rows_.admit(rows);
  offered_ = rows_.encode(rows, offered_words_);
}

Batch KeptRows::as_batch(std::vector<ColumnPtr> columns, std::size_t rows) const {
  Batch batch;
  batch.slots = rows;
  if (has_time_) {
    batch.times = columns[field_count_];
    set_watermarks(batch, columns.back());
  }
  columns.resize(field_count_);
  batch.columns = std::move(columns);
  return batch;
}

Batch KeptRows::take_staged() {
  Batch batch;
  if (staged_rows_ > 0) {
    Selection all(staged_rows_);
    std::iota(all.begin(), all.end(), 0);
    batch = as_batch(rows_.decode(staged_.as<Word>(), all), all.size());
  }
  staged_.clear();
  staged_rows_ = 0;
  offered_columns_.clear();
  tidy();
  return batch;
}

Batch KeptRows::rows(std::span<const KeyId> ids) const {
  Selection places(ids.size());
  for (std::size_t i = 0; i < ids.size(); ++i) places[i] = places_[ids[i]] - 1;
  return as_batch(rows_.columns(places), ids.size());
}

void KeptRows::renumber(std::span<const KeyId> kept) {
  PagedArray<std::uint32_t> renumbered(kept.size());
  Selection places;
  for (std::size_t id = 0; id < kept.size(); ++id) {
    if (!holds(kept[id])) continue;
    places.push_back(places_[kept[id]] - 1);
    renumbered[id] = static_cast<std::uint32_t>(places.size());
  }
  rows_.keep(places);
  places_ = std::move(renumbered);
  offered_words_ = {};
  staged_ = {};
}

void KeptRows::save(Writer& writer, std::span<const KeyId> ids) const {
  Selection holders;
  std::vector<KeyId> holder_ids;
  for (std::uint32_t i = 0; i < ids.size(); ++i) {
    if (!holds(ids[i])) continue;
    holders.push_back(i);
    holder_ids.push_back(ids[i]);
  }
  writer.put_array<std::uint32_t>(holders);
  writer.put_batch(holders.empty() ? nullptr : share(rows(holder_ids)));
}

void KeptRows::load(Reader& reader, std::span<const KeyId> ids) {
  auto holders = reader.get_array<std::uint32_t>();
  BatchPtr batch = reader.get_batch();
  Reader::require(rows_in(batch) == holders.size());
  if (!batch) return;
  Reader::require(batch->columns.size() == field_count_ && (batch->times || !has_time_));
  std::vector<Type> types = rows_.types();
  for (std::size_t i = 0; i < field_count_; ++i)
    Reader::require(batch->columns[i] && batch->columns[i]->type() == types[i]);
  offer(*batch, batch->times ? RowTimes::of_events(*batch, start_of_time) : RowTimes::at(0), 0);
  for (std::size_t row = 0; row < holders.size(); ++row) {
    Reader::require(holders[row] < ids.size());
    KeyId id = ids[holders[row]];
    if (id == no_key) continue;
    places_.grow_to(id + std::size_t{1});
    keep(id, row);
  }
  offered_columns_.clear();
}

}  // namespace weir
