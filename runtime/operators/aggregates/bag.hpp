// The values of one group of a DISTINCT aggregate, each with a count, so that bags can be subtracted.
//
// A small bag is a plain list with repeats: most are only filled, and then added to a larger one. It becomes
// a hash table when it grows, is asked for its result, or has a value taken back.
//
// A record is a Form, then values. A value is 8 bytes, or a u32 length and that many bytes. In the counted
// forms a u32 number of values comes first, and an i32 count follows each.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <memory>

#include "runtime/data/key_words.hpp"
#include "runtime/operators/aggregates/state.hpp"

namespace weir {

/// Differs between processes, so that whoever sends the values can't aim them at one place in a table.
extern const std::uint64_t bag_salt;

/// `Item` is std::uint64_t or std::string_view. `Summary::add(item, sign)` hears of each value that
/// becomes present or absent.
template <class Item, class Summary>
class Bag {
 public:
  /// Adds a value that will never be taken back, so that one already here need not be counted again.
  void include(Item item) {
    if (table_ || list_.size() >= list_bytes) return include_in_table(item);
    encode(list_, item);
  }

  void count(Item item, std::int32_t change) {
    make_room(1);
    apply(item, hash_of(item), change);
  }

  void prefetch(Item item) const {
    if (!text && table_ && table_->places > 1024) __builtin_prefetch(table_->home(hash_of(item)));
  }

  void add(const Bag& other, int sign) {
    if (other.table_) {
      make_room(sign > 0 ? other.table_->used : 0);
      apply_all([&](auto&& give) { other.visit([&](Item item, std::int32_t n) { give(item, n * sign); }); });
      if (other.table_->under != nullptr) add(*other.table_->under, sign);
    } else if (!other.list_.empty()) {
      apply_list(other.list_.view(), sign);
    }
    if (table_ && table_->places > 64 && table_->used < table_->places / 16) rebuild(table_->places / 4);
  }

  /// Like `add`, but an empty bag only refers to `other`, and goes on to hold its differences from it.
  void borrow(const Bag& other) {
    if (table_ || !list_.empty() || !other.table_ || other.table_->under != nullptr) return add(other, 1);
    make_room(0);
    table_->under = &other;
    table_->summary = other.table_->summary;
  }

  Summary summary() {
    if (!list_.empty()) make_room(0);
    return table_ ? table_->summary : Summary{};
  }

  /// Keeps a short list's memory, since the group will be filled again.
  void clear() {
    list_.clear();
    if (list_.capacity() > 2 * list_bytes) list_ = Buffer();
    table_.reset();
  }

  std::size_t heap() const {
    if (!table_) return list_.capacity();
    return sizeof(Table) + table_->places * sizeof(Entry) + table_->texts.capacity() +
           table_->journal.capacity();
  }

  void write(Buffer& out, Purpose purpose) {
    if (!table_) {
      append_bytes(out, Form::list);
      return out.append(list_.view());
    }
    bool changes = purpose == Purpose::save_of_changes && table_->keeps_journal;
    append_bytes(out, changes ? Form::counted_changes : Form::counted);
    append_bytes(out, changes ? table_->journal_entries : table_->used);
    if (changes) {
      out.append(table_->journal.view());
    } else {
      out.reserve(out.size() + table_->used * sizeof(Entry));
      visit([&](Item item, std::int32_t n) { encode(out, item, n); });
    }
    if (purpose != Purpose::partial) start_journal();
  }

  void read(std::string_view record, Purpose purpose) {
    Reader::require(!record.empty());
    auto form = static_cast<Form>(record[0]);
    record.remove_prefix(1);
    if (purpose != Purpose::partial && form != Form::counted_changes) clear();
    if (form == Form::list) return read_list(record);
    Reader::require(form == Form::counted || form == Form::counted_changes);
    auto values = take<std::uint32_t>(record);
    Reader::require(values <= record.size());
    make_room(values);
    table_->keeps_journal &= purpose == Purpose::partial;
    apply_all([&](auto&& give) {
      while (!record.empty()) {
        Item item = decode(record);
        give(item, take<std::int32_t>(record));
      }
    });
    if (purpose != Purpose::partial) start_journal();
  }

 private:
  static constexpr bool text = std::is_same_v<Item, std::string_view>;
  static constexpr std::size_t list_bytes = 4096;
  /// A smaller table is saved in full each time.
  static constexpr std::uint32_t journal_from = 256;
  /// A count that gets here stays: its value is present for good.
  static constexpr std::int32_t countless = std::numeric_limits<std::int32_t>::max();

  enum class Form : std::uint8_t { list, counted, counted_changes };

  /// A count of 0 marks a free place. A text's word is the high half of its hash, and its place in `texts`.
  struct [[gnu::packed, gnu::aligned(4)]] Entry {
    std::uint64_t word;
    std::int32_t count;
  };

  /// Linear probing from the hash's top bits, so that growing reads and writes in order.
  struct Table {
    std::unique_ptr<Entry[]> entries;
    std::uint32_t places = 0;
    std::uint32_t used = 0;
    std::uint32_t limit = 0;
    std::uint8_t shift = 0;
    bool keeps_journal = false;
    const Bag* under = nullptr;
    Summary summary{};
    Buffer texts;
    std::size_t dead_text_bytes = 0;
    /// Each change of a count since the last save.
    Buffer journal;
    std::uint32_t journal_entries = 0;

    Entry* home(std::uint64_t hash) const { return entries.get() + (hash >> shift); }
    Entry* after(Entry* entry) const {
      return entry + 1 == entries.get() + places ? entries.get() : entry + 1;
    }
  };

  static std::uint64_t hash_of(Item item) {
    if constexpr (text) {
      return XXH3_64bits_withSeed(item.data(), item.size(), bag_salt);
    } else {
      constexpr std::uint64_t golden = 0x9E37'79B9'7F4A'7C15;
      std::uint64_t mixed = (item ^ bag_salt) * golden;
      return (mixed ^ mixed >> 32) * golden;
    }
  }
  static std::uint64_t hash_at(const Entry& entry) {
    if constexpr (text) {
      return entry.word;
    } else {
      return hash_of(entry.word);
    }
  }

  template <class T>
  static T take(std::string_view& bytes) {
    T value = Reader(bytes).get<T>();
    bytes.remove_prefix(sizeof value);
    return value;
  }
  static Item decode(std::string_view& bytes) {
    if constexpr (text) {
      auto size = take<std::uint32_t>(bytes);
      Reader::require(size <= bytes.size());
      Item item(bytes.data(), size);
      bytes.remove_prefix(size);
      return item;
    } else {
      return take<Item>(bytes);
    }
  }
  static void encode(Buffer& out, Item item) {
    if constexpr (text) {
      append_bytes(out, static_cast<std::uint32_t>(item.size()));
      out.append(item);
    } else {
      append_bytes(out, item);
    }
  }
  static void encode(Buffer& out, Item item, std::int32_t count) {
    encode(out, item);
    append_bytes(out, count);
  }
  static Item item_at(const Entry& entry, const Buffer& texts) {
    if constexpr (text) {
      std::string_view rest = texts.view();
      rest.remove_prefix(static_cast<std::uint32_t>(entry.word));
      return decode(rest);
    } else {
      return entry.word;
    }
  }

  template <class Body>
  void visit(Body&& body) const {
    for (const Entry& entry : std::span(table_->entries.get(), table_->places)) {
      if (entry.count != 0) body(item_at(entry, table_->texts), entry.count);
    }
  }

  /// The item's entry, or the free place where it belongs.
  Entry* find(Item item, std::uint64_t hash) const {
    const Table& table = *table_;
    for (Entry* entry = table.home(hash);; entry = table.after(entry)) {
      if constexpr (text) {
        if (entry->count == 0 || ((entry->word ^ hash) >> 32 == 0 && item_at(*entry, table.texts) == item))
          return entry;
      } else {
        if ((entry->count == 0) | (entry->word == item)) return entry;
      }
    }
  }

  std::uint64_t word_for(Item item, std::uint64_t hash) {
    if constexpr (text) {
      std::size_t place = table_->texts.size();
      if (place >> 32 != 0) throw Failure("the distinct values of one key take more than 4 GiB");
      encode(table_->texts, item);
      return hash >> 32 << 32 | place;
    } else {
      return item;
    }
  }

  /// There must be room for one more entry.
  [[gnu::always_inline]] void apply(Item item, std::uint64_t hash, std::int32_t change) {
    Table& table = *table_;
    Entry* entry = find(item, hash);
    std::int64_t before = entry->count;
    if (before == countless || change == 0) return;
    std::int64_t after = std::clamp<std::int64_t>(before + change, -countless, countless);
    if (!text || before == 0) entry->word = word_for(item, hash);
    table.used += before == 0 ? 1 : 0;
    entry->count = static_cast<std::int32_t>(after);
    std::int64_t lent = table.under != nullptr ? table.under->find(item, hash)->count : 0;
    table.summary.add(item, (after + lent > 0 ? 1 : 0) - (before + lent > 0 ? 1 : 0));
    if (table.keeps_journal) note(item, change);
    if (after == 0) remove(entry, item);
  }

  /// `source` gives items and changes. They are taken in runs, so that a run's cache misses overlap.
  template <class Source>
  void apply_all(Source&& source) {
    struct Pending {
      Item item;
      std::uint64_t hash;
      std::int32_t change;
    };
    Pending run[32];
    std::size_t size = 0;
    auto flush = [&] {
      for (const Pending& next : std::span(run, size)) {
        if (table_->used >= table_->limit) grow(1);
        apply(next.item, next.hash, next.change);
      }
      size = 0;
    };
    source([&](Item item, std::int32_t change) {
      run[size] = {item, hash_of(item), change};
      __builtin_prefetch(table_->home(run[size].hash), 1);
      if (++size == std::size(run)) flush();
    });
    flush();
  }

  void apply_list(std::string_view list, int sign) {
    make_room(0);
    apply_all([&](auto&& give) {
      while (!list.empty()) give(decode(list), sign);
    });
  }

  void read_list(std::string_view list) {
    if (table_ || list_.size() + list.size() > list_bytes) return apply_list(list, 1);
    for (std::string_view rest = list; text && !rest.empty();) decode(rest);
    Reader::require(text || list.size() % sizeof(Item) == 0);
    if (!list.empty()) list_.append(list);
  }

  void include_in_table(Item item) {
    make_room(1);
    std::uint64_t hash = hash_of(item);
    if (find(item, hash)->count == 0) apply(item, hash, 1);
  }

  /// Moves later entries back into the gap, so that no search stops short of its entry.
  void remove(Entry* gap, Item item) {
    Table& table = *table_;
    std::size_t mask = table.places - 1;
    for (Entry* entry = table.after(gap); entry->count != 0; entry = table.after(entry)) {
      if (((entry - table.home(hash_at(*entry))) & mask) < ((entry - gap) & mask)) continue;
      *gap = *entry;
      gap = entry;
    }
    gap->count = 0;
    --table.used;
    if constexpr (text) {
      table.dead_text_bytes += sizeof(std::uint32_t) + item.size();
      if (table.dead_text_bytes > table.texts.size() / 4 * 3 + 4 * table.places) rebuild(table.places);
    }
  }

  /// Room for all of another table is made first: its entries come in hash order, and would pile up.
  void make_room(std::size_t more) {
    if (!table_ || table_->used + more > table_->limit) grow(more);
  }

  static std::uint32_t limit_of(std::size_t places) {
    return places <= 1024 ? places / 4 + 2 : places / 8 * 5;
  }

  [[gnu::noinline]] void grow(std::size_t more) {
    bool was_list = !table_;
    if (was_list) table_ = std::make_unique<Table>();
    std::size_t places = 4;
    while (limit_of(places) < table_->used + more + list_.size() / 8 && places >> 31 == 0) places *= 2;
    if (table_->used + more > limit_of(places)) throw Failure("one key has too many distinct values");
    rebuild(places);
    if (!was_list) return;
    Buffer list;
    list.swap(list_);
    apply_list(list.view(), 1);
    make_room(more);
  }

  [[gnu::noinline]] void rebuild(std::size_t places) {
    Table& table = *table_;
    std::unique_ptr<Entry[]> old = std::exchange(table.entries, std::make_unique<Entry[]>(places));
    std::span<Entry> entries(old.get(), table.places);
    table.places = static_cast<std::uint32_t>(places);
    table.limit = limit_of(places);
    table.shift = static_cast<std::uint8_t>(64 - std::countr_zero(places));
    Buffer texts;
    bool repack = std::exchange(table.dead_text_bytes, 0) > 0;
    if (repack) texts.swap(table.texts);
    // Closing up the entries first spares the second loop a branch that can't be predicted.
    std::size_t used = 0;
    for (Entry entry : entries) {
      entries[used] = entry;
      used += entry.count != 0 ? 1 : 0;
    }
    for (Entry entry : entries.first(used)) {
      if (text && repack) entry.word = word_for(item_at(entry, texts), entry.word);
      Entry* place = table.home(hash_at(entry));
      while (place->count != 0) place = table.after(place);
      *place = entry;
    }
  }

  void start_journal() {
    table_->journal = Buffer();
    table_->journal_entries = 0;
    table_->keeps_journal = table_->used >= journal_from;
  }

  [[gnu::noinline]] void note(Item item, std::int32_t change) {
    encode(table_->journal, item, change);
    if (++table_->journal_entries <= table_->used) return;
    table_->journal = Buffer();
    table_->keeps_journal = false;
  }

  /// Empty once there is a table.
  Buffer list_;
  std::unique_ptr<Table> table_;
};

}  // namespace weir
