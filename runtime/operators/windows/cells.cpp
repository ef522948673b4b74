#include "runtime/operators/windows/cells.hpp"

#include <algorithm>
#include <bit>

namespace weir {
namespace {

/// With fewer cells than this, all is in the cache.
constexpr std::size_t cached_cells = 16'384;
constexpr std::size_t lookahead = 16;

}  // namespace

inline Slice::Place& Slice::place_of(KeyId key) {
  std::size_t mask = places_.size() - 1;
  for (auto at = static_cast<std::size_t>(home_of(key) - places_.data());; at = (at + 1) & mask) {
    if ((places_[at].key == key) | (places_[at].cell == empty_cell)) return places_[at];
  }
}

void Slice::insert(KeyId key, CellId cell) {
  if (2 * std::size_t{++used_} > places_.size()) {
    std::size_t size = std::max<std::size_t>(4, places_.size() * (places_.size() < 256 ? 4 : 2));
    shift_ = 64 - std::countr_zero(size);
    for (Place old : std::exchange(places_, std::vector<Place>(size))) {
      if (old.cell != empty_cell) place_of(old.key) = old;
    }
  }
  place_of(key) = {key, cell};
}

Slice* CellIndex::find(WindowRun windows) {
  auto found = slices_.find(windows);
  return found != slices_.end() ? &found->second : nullptr;
}

Slice& CellIndex::find_or_add(WindowRun windows) {
  auto place = last_found_ ? std::next(*last_found_) : slices_.end();
  if (place == slices_.end() || place->first != windows) {
    std::size_t before = slices_.size();
    place = slices_.try_emplace(slices_.end(), windows, windows);
    if (slices_.size() > before) by_last_.insert(by_last_.end(), &place->second);
  }
  last_found_ = place;
  return place->second;
}

inline CellId CellIndex::add(Slice& slice, KeyId key) {
  CellId cell = cell_limit_;
  if (!free_.empty()) {
    cell = free_.back();
    free_.pop_back();
  } else if (++cell_limit_ == no_key) {
    throw Failure("too many open windows for one actor: raise the step's parallelism");
  }
  slice.cells.push_back(cell);
  slice.keys.push_back(key);
  KeyCells& own = by_key_[key];
  ++own.cells;
  if (own.slice == nullptr) {
    own.slice = &slice;
    own.cell = cell;
  } else {
    slice.insert(key, cell);
  }
  return cell;
}

void CellIndex::resolve(Slice* const* slices, const std::uint32_t* which, std::span<const KeyId> keys,
                        std::vector<CellId>& cells) {
  cells.resize(keys.size());
  if (keys.empty()) return;
  KeyId greatest = 0;
  for (KeyId key : keys) greatest = std::max(greatest, key);
  by_key_.grow_to(std::size_t{greatest} + 1);

  auto slice_of = [&](std::size_t row) -> Slice& { return *slices[which != nullptr ? which[row] : 0]; };
  bool prefetch = size() > cached_cells;
  for (std::size_t row = 0; row < keys.size(); ++row) {
    if (std::size_t ahead = row + lookahead; prefetch && ahead < keys.size()) {
      __builtin_prefetch(&by_key_[keys[ahead]]);
      if (slice_of(ahead).used_ > 0) __builtin_prefetch(slice_of(ahead).home_of(keys[ahead]));
    }
    Slice& slice = slice_of(row);
    const KeyCells& own = by_key_[keys[row]];
    CellId cell = own.cell;
    if (own.slice != &slice) [[unlikely]] {
      cell = own.cells > 0 && slice.used_ > 0 ? slice.place_of(keys[row]).cell : empty_cell;
      if (cell == empty_cell) cell = add(slice, keys[row]);
    }
    cells[row] = cell;
  }

  if (!tracking_) return;
  changed_.grow_to(cell_limit_);
  for (std::size_t row = 0; row < keys.size(); ++row) {
    if (std::exchange(changed_[cells[row]], 1) == 0)
      slice_of(row).changed_.push_back({keys[row], cells[row]});
  }
}

void CellIndex::resolve(Slice& slice, std::span<const KeyId> keys, std::vector<CellId>& cells) {
  Slice* only = &slice;
  resolve(&only, nullptr, keys, cells);
}

void CellIndex::find(Slice* slice, std::span<const KeyId> keys, std::vector<CellId>& cells) const {
  cells.assign(keys.size(), empty_cell);
  for (std::size_t row = 0; slice != nullptr && row < keys.size(); ++row) {
    if (!has_cells(keys[row])) continue;
    if (by_key_[keys[row]].slice == slice) {
      cells[row] = by_key_[keys[row]].cell;
    } else if (slice->used_ > 0) {
      cells[row] = slice->place_of(keys[row]).cell;
    }
  }
}

void CellIndex::drop(Slice& slice, std::vector<KeyId>& vacated) {
  for (KeyId key : slice.keys) {
    KeyCells& own = by_key_[key];
    if (own.slice == &slice) own.slice = nullptr;
    if (--own.cells == 0) vacated.push_back(key);
  }
  for (Slice::Place place : slice.changed_) changed_[place.cell] = 0;
  free_.insert(free_.end(), slice.cells.rbegin(), slice.cells.rend());
  last_found_.reset();
  by_last_.erase(&slice);
  slices_.erase(WindowRun(slice.windows));
}

std::size_t CellIndex::bytes() const {
  // A cell is in two lists that may be half empty, and at worst in a table as well.
  constexpr std::size_t bytes_per_cell = 24;
  constexpr std::size_t bytes_per_slice = sizeof(Slice) + 160;
  return size() * bytes_per_cell + slices_.size() * bytes_per_slice + by_key_.bytes() + changed_.bytes() +
         free_.capacity() * sizeof(CellId);
}

void CellIndex::forget_changes() {
  tracking_ = true;
  for (auto& [windows, slice] : slices_) {
    for (Slice::Place place : std::exchange(slice.changed_, {})) changed_[place.cell] = 0;
  }
}

void CellIndex::list_changes(const Slice& slice, std::vector<CellId>& cells, std::vector<KeyId>& keys) {
  for (Slice::Place place : slice.changed_) {
    cells.push_back(place.cell);
    keys.push_back(place.key);
  }
}

}  // namespace weir
