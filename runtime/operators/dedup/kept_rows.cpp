// Saved, for each section of keys: an array (u32) of the keys that hold a row, by their place in the section,
// and then those rows as a batch.
#include "runtime/operators/dedup/kept_rows.hpp"

#include <numeric>

#include "runtime/operators/select.hpp"

namespace weir {
namespace {

std::vector<std::size_t> used_columns(const Step& step) {
  std::vector<std::size_t> columns;
  for (std::size_t i = 0; i < step.input.fields.size(); ++i) {
    if (i >= step.output_used.size() || step.output_used[i]) columns.push_back(i);
  }
  return columns;
}

std::vector<Type> row_types(const Schema& schema, std::span<const std::size_t> columns) {
  std::vector<Type> types;
  for (std::size_t column : columns) types.push_back(schema.fields[column].type);
  if (schema.has_event_time) types.insert(types.end(), 2, Type::timestamp());
  return types;
}

Failure lacks(const Field& field) {
  return Failure("the rows that it holds were kept without the column '" + field.name +
                 "', which a later step now reads; start the step afresh with --reset");
}

}  // namespace

KeptRows::KeptRows(const StepRef& step)
    : schema_(step->input), columns_(used_columns(*step)), rows_(row_types(schema_, columns_)) {
  if (schema_.has_event_time) time_word_ = rows_.word_of(columns_.size());
}

void KeptRows::reconfigure(const StepRef& step) {
  if (rows_.size() == 0) {
    *this = KeptRows(step);
    return;
  }
  for (std::size_t column : used_columns(*step)) {
    if (!std::binary_search(columns_.begin(), columns_.end(), column))
      throw lacks(step->input.fields[column]);
  }
}

void KeptRows::offer(const Batch& batch, const RowTimes& times, std::size_t id_limit) {
  places_.grow_to(id_limit);
  offered_columns_ = pick(batch, columns_);
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    // No step reads it any longer.
    if (!offered_columns_[i])
      offered_columns_[i] = null_column(schema_.fields[columns_[i]].type, batch.slots);
  }
  KeyRows rows = KeyRows::of(batch, offered_columns_);
  if (schema_.has_event_time) {
    offered_columns_.push_back(batch.times);
    offered_columns_.push_back(times.watermarks(batch));
    rows.columns = offered_columns_;
  }
  rows_.admit(rows);
  offered_ = rows_.encode(rows, offered_words_);
}

Batch KeptRows::as_batch(std::vector<ColumnPtr> columns, std::size_t rows) const {
  Batch batch;
  batch.slots = rows;
  batch.columns.resize(schema_.fields.size());
  for (std::size_t i = 0; i < columns_.size(); ++i) batch.columns[columns_[i]] = std::move(columns[i]);
  if (schema_.has_event_time) {
    batch.times = columns[columns_.size()];
    set_watermarks(batch, columns.back());
  }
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
  Reader::require(batch->columns.size() == schema_.fields.size() &&
                  (batch->times || !schema_.has_event_time));
  for (std::size_t column : columns_) {
    if (!batch->columns[column]) throw lacks(schema_.fields[column]);
    Reader::require(batch->columns[column]->type() == schema_.fields[column].type);
  }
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
