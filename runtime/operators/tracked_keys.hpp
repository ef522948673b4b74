// An operator's keys, and which of them have changed since its last save. The owner keeps its state in arrays
// by id, touches a key whenever it adds it or changes its state, and writes and reads that state on request.
#pragma once

#include <algorithm>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/data/key_table.hpp"
#include "runtime/operators/operator.hpp"
#include "runtime/state/codec.hpp"

namespace weir {

class TrackedKeys : private KeyTable {
 public:
  using KeyTable::KeyTable;

  using KeyTable::columns;
  using KeyTable::empty;
  using KeyTable::find;
  using KeyTable::id_limit;
  using KeyTable::live;
  using KeyTable::live_ids;
  using KeyTable::size;
  using KeyTable::sparse;

  /// The id of each row, as KeyTable::resolve gives them.
  void resolve(const KeyRows& keys, std::vector<KeyId>& ids, std::vector<std::uint32_t>* added = nullptr);
  void erase(std::span<const KeyId> ids);
  std::vector<KeyId> compact();
  std::size_t bytes() const;

  /// Until the first save or restore, everything counts as changed and touching costs nothing.
  bool tracking() const { return tracking_; }
  void touch(KeyId id) {
    if (!tracking_ || (marks_[id] & listed) != 0) return;
    marks_[id] |= listed;
    touched_.push_back(id);
  }
  void touch(std::span<const KeyId> ids) {
    if (!tracking_) return;
    for (KeyId id : ids) touch(id);
  }

  /// Writes the state of some live keys. One save calls it many times.
  using WriteState = std::function<void(Writer&, std::span<const KeyId>)>;
  /// Reads what one call of WriteState wrote, and keeps it for each id that isn't no_key.
  using ReadState = std::function<void(Reader&, std::span<const KeyId>)>;

  using ReadHeader = std::function<void(Reader&)>;

  /// The mode that `save` would answer in.
  SaveMode mode_for(SaveMode asked) const {
    return tracking_ && touched_.size() + erased_count_ <= std::max<std::size_t>(size(), 1) ? asked
                                                                                            : SaveMode::whole;
  }
  /// The next save is whole.
  void stop_tracking();
  /// `header` is the state that belongs to no key.
  SavedState save(SaveMode mode, std::string_view header, const WriteState& write);
  /// Each key is read once, in its latest state. Only the latest header is read, and before any key.
  void restore(std::span<const std::string_view> chain, KeyRange range, const ReadHeader& read_header,
               const ReadState& read);
  /// The same for state that is saved as differences: a key is read from each save that has it, oldest first,
  /// and `forget` is told of the keys that a save erases.
  void replay(std::span<const std::string_view> chain, KeyRange range, const ReadHeader& read_header,
              const ReadState& read, const std::function<void(std::span<const KeyId>)>& forget);

 private:
  /// In `touched_`, where an erased id may linger.
  static constexpr std::uint8_t listed = 1;
  /// An earlier save holds the key, so a later one must tell if it is erased.
  static constexpr std::uint8_t saved = 2;

  bool tracking_ = false;
  PagedArray<std::uint8_t> marks_;
  PagedArray<KeyId> touched_;
  /// Sections of erased keys, ready for the next save.
  Writer erased_;
  std::size_t erased_count_ = 0;
  /// Measured at the last save or restore that had keys.
  std::size_t bytes_per_key_ = 0;
};

}  // namespace weir
