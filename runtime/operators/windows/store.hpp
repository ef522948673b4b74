// All that a tumble, hop or cumulate operator must remember, and its saves.
//
// A window is *closed* once its result has been emitted, and *sealed* once no row can change it. The two
// differ only with `allowed_lateness`. A slice is kept until its last window is sealed.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "runtime/operators/aggregates/states.hpp"
#include "runtime/operators/windows/cells.hpp"
#include "runtime/operators/windows/ledger.hpp"

namespace weir {

struct WindowProgress {
  Micros watermark = start_of_time;
  /// The first window that is not closed, and the first that is not sealed.
  WindowId open = start_of_time;
  WindowId unsealed = start_of_time;
};

class SliceStore {
 public:
  SliceStore(const StepRef& step, WindowGrid grid);
  void reconfigure(const StepRef& step);

  KeyTable keys;
  CellIndex cells;
  /// By CellId.
  AggregateStates states;
  std::optional<Ledger> ledger;
  WindowProgress progress;

  /// In a cumulate, the slice into which the sealed steps of `window`'s period are folded.
  WindowRun totals_for(WindowId window) const;
  /// Folds a cumulate's steps before `window` into their period's totals.
  void fold_before(WindowId window);
  /// Seals the windows before `window`, and frees what only they needed.
  void seal_before(WindowId window);
  /// Erases the keys that sealing left with nothing. Until then, their ids stay good.
  void erase_vacated_keys();

  /// Earlier operators may have stopped at different windows. This one goes on from the least advanced, and
  /// must say nothing of a key in a window that was sealed for it.
  bool keys_differ_in_progress() const { return !unsealed_for_.empty(); }
  bool sealed_for(KeyId key, WindowId window) const {
    return key < unsealed_for_.size() && window < unsealed_for_[key];
  }
  void caught_up() { unsealed_for_ = std::vector<WindowId>(); }

  SavedState save(SaveMode mode);
  void restore(std::span<const std::string_view> chain, KeyRange range);
  /// After the last `restore`.
  void restored();
  /// Makes the next save a whole one.
  void lose_track() { continues_chain_ = false; }

  std::size_t bytes() const;

 private:
  enum class Section : std::uint8_t { end, cells, ledger_entries };

  bool in_use(KeyId key) const {
    return cells.has_cells(key) || (ledger && ledger->entries().has_cells(key));
  }
  bool folds(WindowRun slice) const;
  WindowId first_page_kept(WindowId unsealed) const;
  void drop(Slice& slice);
  void save_sections(Writer& writer, Section kind, SaveMode mode);
  void load_section(Reader& reader, Section kind, KeyRange range, WindowId unsealed);

  WindowGrid grid_;
  bool cumulates_;
  std::vector<KeyId> vacated_;
  std::vector<WindowId> unsealed_for_;
  /// The earlier saves and the changes noted since add up to this state.
  bool continues_chain_ = false;
  std::size_t chains_restored_ = 0;
  /// Over the earlier operators that gave this one a key.
  std::optional<WindowProgress> least_restored_;
};

}  // namespace weir
