// Saved through TrackedKeys. The header is a version (u8), the clock (i64), and whether WaitingRows' part
// follows (u8). A section is four arrays: each key's number of sessions (u32), and for all of these in order
// their starts (i64), ends (i64) and flags (u8). Then come the sessions' AggregateStates and ResultLog, and
// the SessionParts of those flagged as having parts, if any is.
#include <numeric>

#include "runtime/operators/sessions/sessions.hpp"

namespace weir {
namespace {

constexpr std::uint8_t version = 1;
constexpr std::uint8_t sealed_flag = 1;
constexpr std::uint8_t told_flag = 2;
constexpr std::uint8_t changed_flag = 4;
constexpr std::uint8_t parts_flag = 8;

}  // namespace

SavedState SessionWindow::save(SaveMode mode) {
  Writer header;
  header.put(version);
  header.put(clock_);
  header.put<std::uint8_t>(waiting_ ? 1 : 0);
  if (waiting_) waiting_->save(header);
  return keys_.save(mode, header.take(),
                    [&](Writer& writer, std::span<const KeyId> keys) { write_keys(writer, keys); });
}

void SessionWindow::restore(std::span<const std::string_view> chain, KeyRange range) {
  auto read_header = [&](Reader& reader) {
    Reader::require(reader.get<std::uint8_t>() == version);
    clock_ = std::max(clock_, reader.get<Micros>());
    if (reader.get_flag()) waiting().load(reader, range);
  };
  keys_.restore(chain, range, read_header,
                [&](Reader& reader, std::span<const KeyId> keys) { read_keys(reader, keys); });
}

void SessionWindow::write_keys(Writer& writer, std::span<const KeyId> keys) {
  std::vector<std::uint32_t> counts;
  std::vector<SessionId> ids;
  for (KeyId key : keys) {
    std::size_t before = ids.size();
    sessions_.list(key, ids);
    counts.push_back(static_cast<std::uint32_t>(ids.size() - before));
  }
  std::vector<Micros> starts(ids.size());
  std::vector<Micros> ends(ids.size());
  std::vector<std::uint8_t> flags(ids.size());
  Selection with_parts;
  for (std::size_t i = 0; i < ids.size(); ++i) {
    const Session& session = sessions_[ids[i]];
    starts[i] = session.start;
    ends[i] = session.end;
    flags[i] = (session.sealed ? sealed_flag : 0) | (session.told ? told_flag : 0) |
               (session.changed ? changed_flag : 0);
    if (!parts_ || !parts_->has(ids[i])) continue;
    flags[i] |= parts_flag;
    with_parts.push_back(ids[i]);
  }
  writer.put_array<std::uint32_t>(counts);
  writer.put_array<Micros>(starts);
  writer.put_array<Micros>(ends);
  writer.put_array<std::uint8_t>(flags);
  states_.save(writer, ids, SaveMode::whole);
  log_.save(writer, ids);
  if (!with_parts.empty()) parts_->save(writer, with_parts);
}

void SessionWindow::read_keys(Reader& reader, std::span<const KeyId> keys) {
  auto counts = reader.get_array<std::uint32_t>();
  auto starts = reader.get_array<Micros>();
  auto ends = reader.get_array<Micros>();
  auto flags = reader.get_array<std::uint8_t>();
  std::size_t total = std::accumulate(counts.begin(), counts.end(), std::size_t{0});
  Reader::require(counts.size() == keys.size() && starts.size() == total && ends.size() == total &&
                  flags.size() == total);

  sessions_.cover(keys_.id_limit());
  Selection groups(total, no_group);
  for (std::size_t k = 0, first = 0; k < keys.size(); first += counts[k++]) {
    Reader::require(counts[k] > 0);
    for (std::size_t i = first; keys[k] != no_key && i < first + counts[k]; ++i) {
      Reader::require(start_of_time < starts[i] && starts[i] <= ends[i]);
      SessionId id = groups[i] = sessions_.make(keys[k], starts[i], ends[i]);
      sessions_[id].sealed = (flags[i] & sealed_flag) != 0;
      sessions_[id].told = (flags[i] & told_flag) != 0;
      if ((flags[i] & changed_flag) != 0) mark_changed(id);
      sessions_.link_new(id);
    }
  }
  states_.resize(sessions_.id_limit());
  states_.load(reader, groups);
  log_.load(reader, groups);
  Selection with_parts;
  for (std::size_t i = 0; i < total; ++i) {
    if ((flags[i] & parts_flag) != 0) with_parts.push_back(groups[i]);
  }
  if (!with_parts.empty()) parts().load(reader, with_parts);
  if (!cuts_anew()) parts_.reset();
  for (SessionId id : groups) {
    if (id == no_group) continue;
    sessions_[id].closing = true;
    closing_.add(std::min(sessions_[id].end, log_.told_end(id)), id);
  }
}

/// Gives back the memory of a peak that has passed, by saving what is left and reading it into new arrays.
void SessionWindow::compact() {
  std::vector<KeyId> keys = keys_.compact();
  Writer writer;
  if (!keys.empty()) write_keys(writer, keys);
  sessions_ = {};
  states_ = AggregateStates(step_);
  log_.forget_all();
  parts_.reset();
  closing_ = {};
  lingering_ = {};
  changed_ = std::vector<SessionId>();
  work_ = {};
  if (keys.empty()) return;
  std::string bytes = writer.take();
  Reader reader(bytes);
  std::iota(keys.begin(), keys.end(), 0);
  read_keys(reader, keys);
  // Those that had closed are timed anew, and go back to lingering.
  while (close_due(keys.size())) {
  }
}

}  // namespace weir
