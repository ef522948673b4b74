#include "runtime/operators/windows/replay.hpp"

#include <algorithm>

namespace weir {

Replay::Replay(const StepRef& step, const WindowGrid& grid, SliceStore& store, std::span<const KeyId> keys,
               WindowId from, WindowId until)
    : grid_(grid),
      states_(store.states),
      slider_(step, Slider::Leaving::in_turn, MergeKind::borrow),
      from_(from),
      until_(until) {
  std::vector<CellId> found;
  for (auto& [windows, slice] : store.cells.slices()) {
    if (windows.first >= until) break;
    if (windows.last < from) continue;
    store.cells.find(&slice, keys, found);
    Entering entering{windows, {}, {}};
    for (std::uint32_t place = 0; place < found.size(); ++place) {
      if (found[place] == empty_cell) continue;
      entering.places.push_back(place);
      entering.cells.push_back(found[place]);
    }
    if (!entering.cells.empty()) entering_.push_back(std::move(entering));
  }
}

bool Replay::advance(Gaps gaps) {
  if (window_ != start_of_time) slider_.leave(states_);
  if (window_ != start_of_time && (gaps == Gaps::visit || !slider_.keys().empty())) {
    window_ = grid_.next(window_);
  } else if (entered_ < entering_.size()) {
    window_ = std::max(from_, grid_.next(entering_[entered_].windows.first - 1));
  } else {
    return false;
  }
  if (window_ >= until_) return false;
  for (; entered_ < entering_.size() && entering_[entered_].windows.first <= window_; ++entered_) {
    const Entering& next = entering_[entered_];
    slider_.enter(next.windows.last, next.places, next.cells, states_);
  }
  slider_.move_to(window_, states_);
  return true;
}

}  // namespace weir
