// The key table's values: columns to words and back, long strings, and saved keys.
//
// Saved keys are a uint64 count, then one column for each part of the key.
#include <algorithm>
#include <numeric>

#include "runtime/data/key_table.hpp"
#include "runtime/data/key_words.hpp"
#include "runtime/state/codec.hpp"

namespace weir {
namespace {

using key_words::Word;

constexpr std::size_t first_text_block = 64;
constexpr std::size_t largest_text_block = std::size_t{2} << 20;
/// Saved keys are added this many at a time, so that their words and hashes stay in the cache.
constexpr std::size_t load_rows = 8192;

void put_words(std::int64_t value, Word* words) { *words = static_cast<Word>(value); }
void put_words(double value, Word* words) { *words = key_words::of(value); }
void put_words(Int128 value, Word* words) { std::memcpy(words, &value, sizeof value); }
void put_words(std::string_view value, Word* words) { key_words::put(value, words); }

template <class T>
void encode_column(const Column& column, KeyRows keys, Word* words, std::size_t stride) {
  const T* values = column.data<T>();
  for (std::size_t row = 0; row < keys.rows; ++row) put_words(values[keys.slot(row)], words + row * stride);
}

void decode_texts(const Word* words, std::size_t stride, std::span<const KeyId> ids, Column& column) {
  std::size_t bytes = 0;
  for (KeyId id : ids) {
    const Word* text = words + id * stride;
    if (text[1] != key_words::null_text) bytes += key_words::text_of(text).size();
  }
  char* next = column.allocate_text(bytes + 2 * sizeof(Word));
  auto* texts = column.data<std::string_view>();
  for (std::size_t row = 0; row < ids.size(); ++row) {
    const Word* text = words + ids[row] * stride;
    if (text[1] == key_words::null_text) {
      column.set_null(row);
      continue;
    }
    std::string_view kept = key_words::text_of(text);
    if (key_words::is_long(text)) {
      std::memcpy(next, kept.data(), kept.size());
    } else {
      std::memcpy(next, text, 2 * sizeof(Word));
    }
    texts[row] = {next, kept.size()};
    next += kept.size();
  }
}

}  // namespace

KeyTable::KeyTable(std::span<const Type> types) {
  parts_.reserve(types.size());
  for (Type type : types) {
    parts_.push_back({type, value_words_});
    if (storage_of(type) == Storage::text) text_words_.push_back(value_words_);
    value_words_ += width_of(storage_of(type)) / sizeof(Word);
  }
  stride_ = value_words_;
}

/// The result holds until this thread next encodes keys.
KeyTable::Probe KeyTable::encode(const KeyRows& keys) const {
  thread_local Buffer scratch;
  scratch.reserve(keys.rows * (stride_ + 1) * sizeof(Word));
  Word* hashes = scratch.as<Word>();
  Word* words = hashes + keys.rows;
  Probe probe{words, hashes, keys.rows};

  if (keys.hashes == nullptr) {
    hash_keys(keys, hashes);
  } else if (keys.slots == nullptr) {
    probe.hashes = keys.hashes;
  } else {
    for (std::size_t row = 0; row < probe.rows; ++row) hashes[row] = keys.hashes[keys.slots[row]];
  }

  if (stride_ == 1 && keys.slots == nullptr && keys.columns[0]->storage() == Storage::i64) {
    probe.words = keys.columns[0]->data<Word>();
    return probe;
  }
  if (nullable_) std::fill_n(words, keys.rows * stride_, 0);
  for (std::size_t i = 0; i < parts_.size(); ++i) {
    const Column& column = *keys.columns[i];
    with_storage(column.storage(),
                 [&]<class T>(T) { encode_column<T>(column, keys, words + parts_[i].word, stride_); });
    const std::uint8_t* valid = column.validity();
    bool text = column.storage() == Storage::text;
    if (valid == nullptr || !(text || nullable_)) continue;
    Word* marks = words + (text ? parts_[i].word + 1 : value_words_ + i / 64);
    Word mark = text ? key_words::null_text : Word{1} << i % 64;
    for (std::size_t row = 0, stride = stride_; row < probe.rows; ++row) {
      marks[row * stride] |= mark * (valid[keys.slot(row)] ^ 1U);
    }
  }
  return probe;
}

bool KeyTable::has_null_numbers(const KeyRows& keys) {
  return std::any_of(keys.columns.begin(), keys.columns.end(), [&](const ColumnPtr& column) {
    const std::uint8_t* valid = column->validity();
    if (valid == nullptr || column->storage() == Storage::text) return false;
    unsigned all = 1;
    for (std::size_t row = 0; row < keys.rows; ++row) all &= valid[keys.slot(row)];
    return all == 0;
  });
}

/// Most keys never hold a NULL number, so the words that mark one are added only when the first comes.
void KeyTable::admit_nulls() {
  std::size_t ids = std::max(capacity_, id_limit_);
  std::size_t stride = value_words_ + (parts_.size() + 63) / 64;
  PagedArray<Word> words(ids * stride);
  hashes_.grow_to(ids);
  for (std::size_t id = 0; id < id_limit_; ++id) {
    hashes_[id] = hash(static_cast<KeyId>(id));
    std::copy_n(words_.data() + id * stride_, stride_, words.data() + id * stride);
  }
  words_ = std::move(words);
  stride_ = static_cast<std::uint32_t>(stride);
  nullable_ = true;
}

void KeyTable::own_text(Word* words) {
  std::string_view text = key_words::text_of(words);
  if (text_blocks_.empty() || text_block_used_ + text.size() > text_blocks_.back().size()) {
    text_blocks_.emplace_back().grow(
        std::max(text.size(), std::clamp(text_bytes_, first_text_block, largest_text_block)));
    text_block_used_ = 0;
  }
  char* kept = text_blocks_.back().data() + text_block_used_;
  std::memcpy(kept, text.data(), text.size());
  words[0] = reinterpret_cast<Word>(kept);
  text_block_used_ += text.size();
  text_bytes_ += text.size();
}

void KeyTable::release_texts(std::span<const KeyId> ids) {
  for (std::size_t id : ids) {
    for (std::uint32_t word : text_words_) {
      const Word* text = &words_[id * stride_ + word];
      if (key_words::is_long(text)) erased_text_bytes_ += key_words::text_of(text).size();
    }
  }
  // Repacking visits every id, so the garbage must pay for that as well as for the copying.
  if (erased_text_bytes_ > text_bytes_ / 2 + id_limit_) repack_texts();
}

void KeyTable::repack_texts() {
  if (text_bytes_ == 0) return;
  std::vector<Pages> old_blocks = std::exchange(text_blocks_, {});
  text_bytes_ = erased_text_bytes_ = 0;
  for (std::size_t id = 0; id < id_limit_; ++id) {
    if (!live(static_cast<KeyId>(id))) continue;
    for (std::uint32_t word : text_words_) {
      Word* text = &words_[id * stride_ + word];
      if (key_words::is_long(text)) own_text(text);
    }
  }
}

std::vector<ColumnPtr> KeyTable::columns(std::span<const KeyId> ids) const {
  std::vector<ColumnPtr> columns;
  columns.reserve(parts_.size());
  std::size_t stride = stride_;
  for (std::size_t i = 0; i < parts_.size(); ++i) {
    auto column = make_column(parts_[i].type, ids.size());
    columns.push_back(column);
    if (ids.empty()) continue;
    const Word* words = words_.data() + parts_[i].word;
    if (column->storage() == Storage::text) {
      decode_texts(words, stride, ids, *column);
      continue;
    }
    Word* values = column->data<Word>();
    if (column->storage() == Storage::i128) {
      for (KeyId id : ids) values = std::copy_n(words + id * stride, 2, values);
    } else {
      for (KeyId id : ids) *values++ = words[id * stride];
    }
    if (!nullable_) continue;
    for (std::size_t row = 0; row < ids.size(); ++row) {
      if ((words_[ids[row] * stride + value_words_ + i / 64] >> i % 64 & 1) != 0) column->set_null(row);
    }
  }
  return columns;
}

KeyId KeyTable::find(const Row& key) const {
  std::vector<Type> types;
  types.reserve(parts_.size());
  for (const Part& part : parts_) types.push_back(part.type);
  std::vector<ColumnPtr> columns = key_columns_of(types, key);
  KeyId id = no_key;
  find(KeyRows{columns, 1}, &id);
  return id;
}

void KeyTable::save(Writer& writer, std::span<const KeyId> ids) const {
  writer.put<std::uint64_t>(ids.size());
  for (const ColumnPtr& column : columns(ids)) writer.put_column(*column);
}

std::vector<ColumnPtr> KeyTable::read_columns(Reader& reader, std::size_t& rows) const {
  // Keys of no columns take no bytes, but their owner's state follows.
  rows = reader.get<std::uint64_t>();
  Reader::require(rows <= reader.remaining() + 1);
  std::vector<ColumnPtr> columns;
  for (const Part& part : parts_) {
    columns.push_back(reader.get_column());
    Reader::require(columns.back()->type() == part.type && columns.back()->size() == rows);
  }
  return columns;
}

std::vector<KeyId> KeyTable::load(Reader& reader, KeyRange range, std::vector<std::uint32_t>* added) {
  std::size_t rows = 0;
  std::vector<ColumnPtr> columns = read_columns(reader, rows);
  ColumnPtr hashes = hash_keys(columns, rows);
  const Word* hash_of_slot = hashes->data<Word>();
  reserve(size_ +
          std::count_if(hash_of_slot, hash_of_slot + rows, [&](Word hash) { return range.owns(hash); }));

  if (added != nullptr) added->clear();
  std::vector<KeyId> ids(rows, no_key);
  std::vector<std::uint32_t> slots(std::min(rows, load_rows));
  std::vector<KeyId> found(slots.size());
  std::vector<std::uint32_t> fresh;
  for (std::size_t slot = 0; slot < rows;) {
    std::size_t count = 0;
    for (; slot < rows && count < slots.size(); ++slot) {
      slots[count] = static_cast<std::uint32_t>(slot);
      count += range.owns(hash_of_slot[slot]) ? 1 : 0;
    }
    resolve({columns, count, slots.data(), hash_of_slot}, found.data(), added != nullptr ? &fresh : nullptr);
    for (std::size_t row = 0; row < count; ++row) ids[slots[row]] = found[row];
    for (std::uint32_t row : fresh) added->push_back(slots[row]);
  }
  return ids;
}

std::vector<KeyId> KeyTable::load_known(Reader& reader) const {
  std::size_t rows = 0;
  std::vector<ColumnPtr> columns = read_columns(reader, rows);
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
