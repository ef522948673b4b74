// What a step has said about each key in its recent windows, for the options that depend on it.
//
// `early` and `allowed_lateness` retract it, and `skip_unchanged` and `fill` look at the window before.
// Results are worked out without regard to any of them; the ledger turns a window's results into the rows to
// emit, so settling the same results twice emits nothing the second time.
#pragma once

#include <string>
#include <vector>

#include "runtime/data/packed_rows.hpp"
#include "runtime/operators/windows/calendar.hpp"
#include "runtime/operators/windows/cells.hpp"
#include "runtime/operators/windows/results.hpp"
#include "runtime/state/codec.hpp"

namespace weir {

/// One window's results for some keys, each of which may have no rows in it.
struct WindowResults {
  WindowId window = 0;
  /// The window before, or start_of_time if this one begins a cumulate's period.
  WindowId previous = start_of_time;
  Micros end = 0;
  bool closed = true;
  std::span<const KeyId> keys;
  std::vector<std::uint8_t> has_rows;
  /// A result row for each key.
  Batch rows;
};

class Ledger {
 public:
  enum class Standing : std::uint8_t { absent, failed_having, unchanged, shown };

  static bool needed_by(const Step& step);
  explicit Ledger(const StepRef& step);
  /// Outputs are matched by `canonical`. A new one is NULL in the rows already written.
  void reconfigure(const StepRef& step);

  /// An entry is a cell, in the slice of its one window.
  CellIndex& entries() { return entries_; }
  const CellIndex& entries() const { return entries_; }
  /// Whether a window's entries are needed until the next one is sealed.
  bool looks_back() const { return skip_unchanged_ || fill_.has_value(); }
  void drop(Slice& page, std::vector<KeyId>& vacated);

  struct Settled {
    BatchPtr rows;
    /// Some key has or had an entry, so the next window may have to be filled, or emptied again.
    bool any_entry = false;
  };
  Settled settle(const WindowResults& results, ResultBuilder& builder, Micros now);
  /// Whether a key of the window `previous` would be filled into one that ends at `end`.
  bool fills(WindowId previous, Micros end) const;

  void save(Writer& writer, Rows entries) const;
  /// What `save` wrote.
  struct Saved {
    Saved(Reader& reader, std::size_t entries);
    std::vector<Micros> since;
    std::vector<Standing> standings;
    std::vector<std::string> names;
    std::vector<ColumnPtr> columns;
  };
  /// Replaces the entries, and skips no_group. Returns whether the save had exactly these outputs.
  bool load(const Saved& saved, Rows entries);
  /// Once for each page, after the last `load`. No entry may be of a window that ends after `latest_end`.
  void loaded(const Slice& page, Micros latest_end);
  std::size_t bytes() const { return entries_.bytes() + facts_.bytes() + rows_.bytes(facts_.size()); }

 private:
  struct Facts {
    /// The end of the key's last window that had rows.
    Micros since;
    Standing standing;
  };
  struct Output {
    std::size_t column;
    std::string canonical;
    Type type;
    bool reads_aggregates;
    bool operator==(const Output&) const = default;
  };
  enum class Compare : std::uint8_t { everything, aggregates };

  static std::vector<Output> outputs_to_keep(const Step& step);
  static PackedRows rows_for(const std::vector<Output>& outputs);
  bool same(const PackedRows::Word* a, const PackedRows::Word* b, Compare what) const;
  void put_matching(std::span<const std::string> names, std::span<const ColumnPtr> columns, Rows slots,
                    Rows entries);
  void grow();
  Micros filled_until(Micros since) const;
  void note_fill(WindowId window, Micros since);

  bool updating_;
  bool skip_unchanged_;
  std::optional<Duration> fill_;
  Duration::Unit slide_unit_;
  Calendar calendar_;
  std::vector<Output> outputs_;
  CellIndex entries_;
  PagedArray<Facts> facts_;
  PackedRows rows_;
  /// For each page, at least the greatest `since` in it.
  std::map<WindowId, Micros> latest_since_;
};

}  // namespace weir
