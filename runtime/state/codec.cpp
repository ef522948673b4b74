// A column is: type (3 bytes), row count (u64), a byte that says if validity follows, and then runs of words
// (word_run.cpp). Validity is a run of 1s and 0s. A 64-bit value is one word. A 128-bit one is a signed word
// in one run, and in the next what is left over, in units of 2^64. Strings are a run of their lengths, then
// their bytes as one text.
//
// A batch is: row count (u64; nothing follows a 0), column count (u64), then each column and then times,
// watermarks, changes and positions, each behind a Presence byte.
#include "runtime/state/codec.hpp"

#include <algorithm>
#include <functional>

#include "runtime/state/word_run.hpp"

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

using UInt128 = unsigned __int128;

/// Writes the slots that `SlotOf` gives for rows 0 to `rows`.
template <class SlotOf>
class ColumnWriter {
 public:
  ColumnWriter(Writer& out, std::size_t rows, SlotOf slot_of)
      : out_(out), rows_(rows), slot_of_(slot_of), words_(rows * sizeof(std::int64_t)) {}

  void put(const Column& column) {
    out_.put(column.type());
    out_.put<std::uint64_t>(rows_);
    out_.put<std::uint8_t>(column.validity() != nullptr);
    if (column.validity() != nullptr) put_run(column.validity(), std::identity());
    switch (column.storage()) {
      case Storage::i64: return put_run(column.data<std::int64_t>(), std::identity());
      case Storage::f64:
        return put_run(column.data<double>(),
                       [](double value) { return std::bit_cast<std::int64_t>(value); });
      case Storage::text: return put_strings(column.data<std::string_view>());
      case Storage::i128: break;
    }
    put_run(column.data<UInt128>(), std::identity());
    put_run(column.data<UInt128>(), [](UInt128 value) { return (value + (UInt128{1} << 63)) >> 64; });
  }

 private:
  template <class T, class WordOf>
  void put_run(const T* values, WordOf word_of) {
    auto* words = words_.as<std::int64_t>();
    for (std::size_t row = 0, rows = rows_; row < rows; ++row)
      words[row] = static_cast<std::int64_t>(word_of(values[slot_of_(row)]));
    put_word_run(out_, words_);
  }

  void put_strings(const std::string_view* strings) {
    std::size_t total = 0;
    put_run(strings, [&](std::string_view text) {
      total += text.size();
      return text.size();
    });
    out_.put_text_in_place(total, [strings, rows = rows_, slot_of = slot_of_](char* to) {
      for (std::size_t row = 0; row < rows; ++row) {
        std::string_view text = strings[slot_of(row)];
        // A short string moves as one block, which Buffer's padding allows.
        if (text.size() > Writer::slack) {
          std::memcpy(to, text.data(), text.size());
        } else if (!text.empty()) {
          std::memcpy(to, text.data(), Writer::slack);
        }
        to += text.size();
      }
    });
  }

  Writer& out_;
  std::size_t rows_;
  SlotOf slot_of_;
  Buffer words_;
};

Buffer get_words(Reader& in, std::size_t rows) {
  Buffer words(rows * sizeof(std::uint64_t));
  get_word_run(in, words.data(), rows);
  return words;
}

void get_strings(Reader& in, Column& column) {
  Buffer lengths = get_words(in, column.size());
  std::string_view text = column.store_text(in.get_text());
  auto* string = column.data<std::string_view>();
  for (std::uint64_t length : std::span(lengths.as<std::uint64_t>(), column.size())) {
    Reader::require(length <= text.size());
    *string++ = {text.data(), length};
    text.remove_prefix(length);
  }
}

void get_wide_numbers(Reader& in, Column& column) {
  Buffer low = get_words(in, column.size());
  Buffer high = get_words(in, column.size());
  for (std::size_t row = 0; row < column.size(); ++row) {
    column.data<UInt128>()[row] =
        (UInt128{high.as<std::uint64_t>()[row]} << 64) + Int128{low.as<std::int64_t>()[row]};
  }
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
  ColumnWriter(*this, column.size(), std::identity()).put(column);
}

void Writer::put_batch(const BatchPtr& batch) {
  put<std::uint64_t>(rows_in(batch));
  if (rows_in(batch) == 0) return;
  reserve(size() + estimate_bytes(*batch) / 2);
  auto put_part = [&](const ColumnPtr& part) {
    put(part ? Presence::present : Presence::absent);
    if (!part) return;
    if (!batch->selection) return put_column(*part);
    ColumnWriter(*this, batch->rows(), [slots = batch->selection->data()](std::size_t row) {
      return slots[row];
    }).put(*part);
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
  auto rows = get<std::uint64_t>();
  require(rows / 8 <= remaining());
  Buffer validity = get_flag() ? get_words(*this, rows) : Buffer();
  auto column = make_column(type, rows);
  switch (column->storage()) {
    case Storage::text: get_strings(*this, *column); break;
    case Storage::i128: get_wide_numbers(*this, *column); break;
    default: get_word_run(*this, column->data<char>(), rows);
  }
  for (std::size_t row = 0; row < validity.size() / sizeof(std::uint64_t); ++row) {
    if (validity.as<std::uint64_t>()[row] == 0) column->set_null(row);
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
