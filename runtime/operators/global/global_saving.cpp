// Saved through TrackedKeys. The header is a version (u8), the clock (i64), and whether WaitingRows' part
// follows (u8). A section is three arrays, of each key's rows (i64), new rows (i64) and flags (u8); whether
// each key's trigger state follows as a text (u8); then the keys' AggregateStates and ResultLog.
#include <numeric>

#include "runtime/operators/global/global_window.hpp"

namespace weir {
namespace {

constexpr std::uint8_t version = 1;
constexpr std::uint8_t unreported_flag = 1;
constexpr std::uint8_t reported_flag = 2;

}  // namespace

SavedState GlobalWindow::save(SaveMode mode) {
  Writer header;
  header.put(version);
  header.put(clock_);
  header.put<std::uint8_t>(waiting_ ? 1 : 0);
  if (waiting_) waiting_->save(header);
  mode = keys_.mode_for(mode);
  SavedState saved = keys_.save(mode, header.take(), [&](Writer& writer, std::span<const KeyId> ids) {
    write_keys(writer, ids, mode);
  });
  // A key's changes may be far smaller than the key.
  if (mode == SaveMode::changes)
    saved.whole_bytes = std::max<std::uint64_t>(saved.whole_bytes, states_.bytes() / 2);
  return saved;
}

void GlobalWindow::restore(std::span<const std::string_view> chain, KeyRange range) {
  auto read_header = [&](Reader& reader) {
    Reader::require(reader.get<std::uint8_t>() == version);
    clock_ = std::max(clock_, reader.get<Micros>());
    if (reader.get_flag()) waiting().load(reader, range);
  };
  keys_.replay(
      chain, range, read_header, [&](Reader& reader, std::span<const KeyId> ids) { read_keys(reader, ids); },
      [&](std::span<const KeyId> ids) { forget(ids); });
}

void GlobalWindow::write_keys(Writer& writer, std::span<const KeyId> ids, SaveMode mode) {
  std::vector<std::int64_t> rows(ids.size());
  std::vector<std::int64_t> new_rows(ids.size());
  std::vector<std::uint8_t> flags(ids.size());
  for (std::size_t i = 0; i < ids.size(); ++i) {
    const Key& key = by_key_[ids[i]];
    rows[i] = key.rows;
    new_rows[i] = key.new_rows;
    flags[i] = (key.unreported ? unreported_flag : 0) | (key.reported ? reported_flag : 0);
  }
  writer.put_array<std::int64_t>(rows);
  writer.put_array<std::int64_t>(new_rows);
  writer.put_array<std::uint8_t>(flags);
  writer.put<std::uint8_t>(trigger_states_.empty() ? 0 : 1);
  if (!trigger_states_.empty()) {
    for (KeyId id : ids)
      writer.put_text(id < trigger_states_.size() ? trigger_states_[id] : std::string_view());
  }
  states_.save(writer, ids, mode);
  log_.save(writer, ids);
}

void GlobalWindow::read_keys(Reader& reader, std::span<const KeyId> ids) {
  static_assert(no_key == no_group);
  auto rows = reader.get_array<std::int64_t>();
  auto new_rows = reader.get_array<std::int64_t>();
  auto flags = reader.get_array<std::uint8_t>();
  Reader::require(rows.size() == ids.size() && new_rows.size() == ids.size() && flags.size() == ids.size());
  bool has_trigger_states = reader.get_flag();
  bool keeps_trigger_states = has_trigger_states && window().trigger.custom != nullptr;
  cover_keys();
  if (keeps_trigger_states) trigger_states_.resize(keys_.id_limit());
  for (std::size_t i = 0; i < ids.size(); ++i) {
    std::string_view trigger_state = has_trigger_states ? reader.get_text() : std::string_view();
    if (ids[i] == no_key) continue;
    if (keeps_trigger_states) trigger_states_[ids[i]] = trigger_state;
    Key& key = by_key_[ids[i]];
    key.rows = rows[i];
    key.new_rows = new_rows[i];
    key.unreported = (flags[i] & unreported_flag) != 0;
    key.reported = (flags[i] & reported_flag) != 0;
    if (key.unreported) list(ids[i]);
  }
  states_.load(reader, ids);
  log_.load(reader, ids);
}

/// Gives back the memory of a peak that has passed, by saving what is left and reading it into new arrays.
void GlobalWindow::compact() {
  std::vector<KeyId> ids = keys_.compact();
  Writer writer;
  if (!ids.empty()) write_keys(writer, ids, SaveMode::whole);
  by_key_ = {};
  trigger_states_ = std::vector<std::string>();
  states_ = AggregateStates(step_);
  log_.forget_all();
  unreported_ = std::vector<KeyId>();
  changed_ = std::vector<KeyId>();
  // The states now count their changes from this save, which no checkpoint holds.
  keys_.stop_tracking();
  if (ids.empty()) return;
  std::string bytes = writer.take();
  Reader reader(bytes);
  std::iota(ids.begin(), ids.end(), 0);
  read_keys(reader, ids);
}

}  // namespace weir
