// A save is a version byte, the WindowProgress (three i64), and sections up to a Section::end byte.
//
// A section is its Section byte, an array of Pieces, a key for each of their cells (KeyTable::save), an i64
// array that is empty or has each such key's first unsealed window, and the cells' contents
// (AggregateStates::save or Ledger::save). A later save's cell replaces an earlier one's. Nothing records a
// removal: the last save's progress tells which slices are gone.
#include "runtime/operators/windows/store.hpp"

#include <algorithm>

namespace weir {
namespace {

constexpr std::uint8_t format_version = 1;
/// Keeps what is being written or read in the cache.
constexpr std::size_t section_cells = 16'384;

/// Some of one slice's cells.
struct Piece {
  WindowRun windows;
  std::uint64_t cells;
};

bool is_instant(Micros time) { return time > -furthest_instant && time < furthest_instant; }

// Closing visits each window of a slice, so a run that is too long would never end. Twice a row's windows
// are let through, since newer rules of the time zone may have moved the boundaries since the save.
bool could_hold_a_row(const WindowGrid& grid, WindowRun windows) {
  // No row's time is beyond half of furthest_instant, and no window is longer than what that leaves.
  constexpr Micros furthest = furthest_instant / 4 * 3;
  if (windows.first < -furthest || windows.last > furthest || windows.first > windows.last) return false;
  auto last_to_overlap = [&](WindowId window) { return grid.stretch_at(grid.end(window) - 1).windows.last; };
  return windows.first == windows.last ||
         windows.last <= last_to_overlap(grid.next(last_to_overlap(windows.first)));
}

WindowProgress read_header(Reader& reader) {
  Reader::require(reader.get<std::uint8_t>() == format_version);
  auto progress = reader.get<WindowProgress>();
  for (WindowId window : {progress.open, progress.unsealed}) {
    Reader::require(is_instant(window) || window == start_of_time || window == end_of_time);
  }
  Reader::require(progress.unsealed <= progress.open);
  return progress;
}

}  // namespace

SliceStore::SliceStore(const StepRef& step, WindowGrid grid)
    : keys(types_of(step->as<WindowStep>()->keys)),
      states(step),
      grid_(std::move(grid)),
      cumulates_(step->as<WindowStep>()->kind == WindowKind::cumulate) {
  states.resize(cells.cell_limit());
  if (Ledger::needed_by(*step)) ledger.emplace(step);
}

void SliceStore::reconfigure(const StepRef& step) {
  states.reconfigure(step);
  if (ledger) {
    ledger->reconfigure(step);
  } else if (Ledger::needed_by(*step)) {
    ledger.emplace(step);
    lose_track();
  }
}

// No window ends one microsecond into its period, so this is no step's slice, yet it comes before them all.
WindowRun SliceStore::totals_for(WindowId window) const {
  return {grid_.start(window) + 1, grid_.stretch_at(window - 1).windows.last};
}

// A slice of corrections ends before its period does.
bool SliceStore::folds(WindowRun slice) const {
  if (!cumulates_) return false;
  WindowRun totals = totals_for(slice.first);
  return slice.last == totals.last && slice != totals;
}

void SliceStore::drop(Slice& slice) {
  states.reset(slice.cells);
  cells.drop(slice, vacated_);
}

void SliceStore::fold_before(WindowId window) {
  std::vector<CellId> totals;
  for (auto next = cells.slices().begin();
       cumulates_ && next != cells.slices().end() && next->first.first < window;) {
    Slice& step = (next++)->second;
    if (!folds(step.windows)) continue;
    cells.resolve(cells.find_or_add(totals_for(step.windows.first)), step.keys, totals);
    states.resize(cells.cell_limit());
    states.merge(totals, states, step.cells);
    drop(step);
  }
}

WindowId SliceStore::first_page_kept(WindowId unsealed) const {
  return ledger && ledger->looks_back() && is_instant(unsealed) ? grid_.previous(unsealed) : unsealed;
}

void SliceStore::seal_before(WindowId window) {
  if (window <= progress.unsealed) return;
  progress.unsealed = window;
  for (Slice* slice; (slice = cells.first_to_end()) != nullptr && slice->windows.last < window;) drop(*slice);
  fold_before(window);
  if (!ledger) return;
  WindowId kept = first_page_kept(window);
  for (Slice* page; (page = ledger->entries().first_to_end()) != nullptr && page->windows.last < kept;) {
    ledger->drop(*page, vacated_);
  }
}

void SliceStore::erase_vacated_keys() {
  std::erase_if(vacated_, [&](KeyId key) { return in_use(key); });
  if (ledger) {
    std::sort(vacated_.begin(), vacated_.end());
    vacated_.erase(std::unique(vacated_.begin(), vacated_.end()), vacated_.end());
  }
  if (vacated_.size() == keys.size()) {
    keys.clear();
  } else {
    keys.erase(vacated_);
  }
  vacated_.clear();
}

std::size_t SliceStore::bytes() const {
  return keys.bytes() + cells.bytes() + states.bytes() + (ledger ? ledger->bytes() : 0);
}

SavedState SliceStore::save(SaveMode mode) {
  if (!continues_chain_) mode = SaveMode::whole;
  // Memory holds about twice what a save does.
  std::size_t whole_bytes = bytes() / 2;
  Writer writer;
  if (mode == SaveMode::whole) writer.reserve(whole_bytes);
  writer.put(format_version);
  writer.put(progress);
  save_sections(writer, Section::cells, mode);
  if (ledger) save_sections(writer, Section::ledger_entries, mode);
  writer.put(Section::end);
  continues_chain_ = true;
  if (mode == SaveMode::whole) whole_bytes = writer.size();
  return {mode, writer.take(), whole_bytes};
}

void SliceStore::save_sections(Writer& writer, Section kind, SaveMode mode) {
  CellIndex& index = kind == Section::cells ? cells : ledger->entries();
  std::vector<Piece> pieces;
  std::vector<CellId> ids;
  std::vector<KeyId> key_ids;
  auto flush = [&] {
    writer.put(kind);
    writer.put_array<Piece>(pieces);
    keys.save(writer, key_ids);
    std::vector<WindowId> unsealed;
    for (std::size_t i = 0; keys_differ_in_progress() && i < key_ids.size(); ++i) {
      unsealed.push_back(key_ids[i] < unsealed_for_.size() ? unsealed_for_[key_ids[i]] : start_of_time);
    }
    writer.put_array<WindowId>(unsealed);
    if (kind == Section::cells) {
      states.save(writer, ids, mode);
    } else {
      ledger->save(writer, ids);
    }
    pieces.clear();
    ids.clear();
    key_ids.clear();
  };

  std::vector<CellId> changed_cells;
  std::vector<KeyId> changed_keys;
  for (const auto& [windows, slice] : index.slices()) {
    changed_cells.clear();
    changed_keys.clear();
    if (mode == SaveMode::changes) CellIndex::list_changes(slice, changed_cells, changed_keys);
    Rows left = mode == SaveMode::whole ? slice.cells : changed_cells;
    Rows keys_left = mode == SaveMode::whole ? slice.keys : changed_keys;
    while (!left.empty()) {
      std::size_t count = std::min(left.size(), section_cells - ids.size());
      pieces.push_back({windows, count});
      ids.insert(ids.end(), left.data(), left.data() + count);
      key_ids.insert(key_ids.end(), keys_left.data(), keys_left.data() + count);
      left = left.subspan(count);
      keys_left = keys_left.subspan(count);
      if (ids.size() == section_cells) flush();
    }
  }
  if (!ids.empty()) flush();
  index.forget_changes();
}

void SliceStore::restore(std::span<const std::string_view> chain, KeyRange range) {
  if (chain.empty()) return;
  continues_chain_ = ++chains_restored_ == 1;
  Reader newest(chain.back());
  WindowProgress reached = read_header(newest);
  std::size_t keys_before = keys.size();
  for (std::string_view save : chain) {
    Reader reader(save);
    read_header(reader);
    for (Section kind; (kind = reader.get<Section>()) != Section::end;)
      load_section(reader, kind, range, reached.unsealed);
    Reader::require(reader.at_end());
  }

  progress = {std::max(progress.watermark, reached.watermark), std::max(progress.open, reached.open),
              std::max(progress.unsealed, reached.unsealed)};
  if (keys.size() == keys_before) return;
  WindowProgress least = least_restored_.value_or(reached);
  least_restored_ = {.open = std::min(least.open, reached.open),
                     .unsealed = std::min(least.unsealed, reached.unsealed)};
}

void SliceStore::load_section(Reader& reader, Section kind, KeyRange range, WindowId unsealed) {
  Reader::require(kind == Section::cells || kind == Section::ledger_entries);
  auto pieces = reader.get_array<Piece>();
  std::vector<std::uint32_t> added;
  std::vector<KeyId> key_ids = keys.load(reader, range, &added);
  auto own_unsealed = reader.get_array<WindowId>();
  Reader::require(own_unsealed.empty() || own_unsealed.size() == key_ids.size());
  unsealed_for_.resize(keys.id_limit(), unsealed);
  for (std::size_t i = 0; i < own_unsealed.size(); ++i) {
    if (key_ids[i] != no_key) unsealed_for_[key_ids[i]] = std::max(unsealed, own_unsealed[i]);
  }

  std::vector<std::uint32_t> ids(key_ids.size(), no_group);
  std::vector<KeyId> owned;
  std::vector<CellId> found;
  std::size_t first = 0;
  for (const Piece& piece : pieces) {
    WindowRun windows = piece.windows;
    Reader::require(piece.cells <= key_ids.size() - first && could_hold_a_row(grid_, windows));
    Reader::require(kind == Section::cells || windows.first == windows.last);
    std::size_t end = first + piece.cells;
    owned.clear();
    std::copy_if(key_ids.data() + first, key_ids.data() + end, std::back_inserter(owned),
                 [](KeyId key) { return key != no_key; });
    if (owned.size() != piece.cells) lose_track();
    bool kept = kind == Section::cells
                    ? windows.last >= unsealed && !(windows.first < unsealed && folds(windows))
                    : ledger && windows.last >= first_page_kept(unsealed);
    if (kept && !owned.empty()) {
      CellIndex& index = kind == Section::cells ? cells : ledger->entries();
      index.resolve(index.find_or_add(windows), owned, found);
      for (std::size_t i = first, next = 0; i < end; ++i) {
        if (key_ids[i] != no_key) ids[i] = found[next++];
      }
    }
    first = end;
  }
  Reader::require(first == key_ids.size());
  for (std::uint32_t place : added) {
    if (ids[place] == no_group) vacated_.push_back(key_ids[place]);
  }

  states.resize(cells.cell_limit());
  bool as_saved = false;
  if (kind == Section::cells) {
    as_saved = states.load(reader, ids);
  } else {
    Ledger::Saved entries(reader, ids.size());
    as_saved = ledger && ledger->load(entries, ids);
  }
  if (!as_saved) lose_track();
}

void SliceStore::restored() {
  if (least_restored_) {
    progress.open = least_restored_->open;
    progress.unsealed = least_restored_->unsealed;
  }
  for (KeyId key : vacated_) {
    if (!in_use(key)) unsealed_for_[key] = start_of_time;
  }
  erase_vacated_keys();
  auto ahead = [&](WindowId unsealed) { return unsealed > progress.unsealed; };
  if (std::none_of(unsealed_for_.begin(), unsealed_for_.end(), ahead)) caught_up();
  cells.forget_changes();
  if (!ledger) return;
  for (const auto& [windows, page] : ledger->entries().slices())
    ledger->loaded(page, grid_.end(grid_.next(windows.last)));
  ledger->entries().forget_changes();
}

}  // namespace weir
