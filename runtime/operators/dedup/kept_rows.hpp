// The one row that each key of a dedup step holds, if any, with its time and the watermark that it came with.
// Rows leave through a stage, so that old and new rows can be mixed in any order and become columns at once.
#pragma once

#include <span>
#include <vector>

#include "runtime/operators/row_times.hpp"
#include "runtime/operators/tracked_keys.hpp"

namespace weir {

class KeptRows {
 public:
  explicit KeptRows(const Schema& schema);

  /// Makes the rows of this batch the ones that `keep` and `stage_offered` name. The batch must outlive them.
  void offer(const Batch& batch, const RowTimes& times, std::size_t id_limit);

  bool holds(KeyId id) const { return id < places_.size() && places_[id] != 0; }
  /// These three are for streams with event time.
  Micros time(KeyId id) const { return static_cast<Micros>(row_of(id)[time_word_]); }
  Micros watermark(KeyId id) const { return static_cast<Micros>(row_of(id)[time_word_ + 1]); }
  Micros reached(KeyId id) const { return std::max(time(id), watermark(id)); }
  /// Call `prefetch_place` some rows ahead of `prefetch_row`.
  void prefetch_place(KeyId id) const { __builtin_prefetch(places_.data() + id); }
  void prefetch_row(KeyId id) const { rows_.prefetch(std::max(places_[id], 1U) - 1); }

  void keep(KeyId id, std::size_t row) {
    if (places_[id] == 0) {
      places_[id] = rows_.add(offered(row)) + 1;
    } else {
      rows_.release(places_[id] - 1);
      rows_.put(places_[id] - 1, offered(row));
    }
  }
  void drop(KeyId id) {
    if (!holds(id)) return;
    rows_.remove(places_[id] - 1);
    places_[id] = 0;
  }

  void stage_kept(KeyId id) { stage(row_of(id)); }
  void stage_offered(std::size_t row) { stage(offered(row)); }
  /// Ends the use of the offered batch. The result may have no slots.
  Batch take_staged();
  /// The rows of keys that hold one. They stay held.
  Batch rows(std::span<const KeyId> ids) const;
  /// Frees what dropped rows left behind. Nothing may be staged.
  void tidy() { rows_.tidy(); }

  void renumber(std::span<const KeyId> kept);
  std::size_t bytes() const { return rows_.bytes() + places_.bytes(); }

  void save(Writer& writer, std::span<const KeyId> ids) const;
  void load(Reader& reader, std::span<const KeyId> ids);

 private:
  using Word = PackedRows::Word;

  const Word* row_of(KeyId id) const { return rows_.at(places_[id] - 1); }
  const Word* offered(std::size_t row) const { return offered_ + row * rows_.stride(); }
  void stage(const Word* row) {
    std::size_t stride = rows_.stride();
    auto* to = reinterpret_cast<Word*>(staged_.extend(stride * sizeof(Word)));
    for (std::size_t i = 0; i < stride; ++i) to[i] = row[i];
    ++staged_rows_;
  }
  Batch as_batch(std::vector<ColumnPtr> columns, std::size_t rows) const;

  std::size_t field_count_;
  bool has_time_;
  /// The stream's columns, then the time and the watermark if it has event time.
  RowPool rows_;
  std::size_t time_word_ = 0;
  /// By key: the row's place plus one, or 0.
  PagedArray<std::uint32_t> places_;

  std::vector<ColumnPtr> offered_columns_;
  Buffer offered_words_;
  const Word* offered_ = nullptr;
  Buffer staged_;
  std::size_t staged_rows_ = 0;
};

}  // namespace weir
