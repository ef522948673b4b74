// A save is: version (u8), the owner's header (a text), sections of live keys, then the sections of erased
// keys (together one text). A section is a 1 (u8) and keys as KeyTable saves them; live keys are followed by
// their owner's state, and a 0 (u8) follows the last of them. A key that is both live and erased was added
// again.
#include "runtime/operators/tracked_keys.hpp"

#include <algorithm>

namespace weir {
namespace {

constexpr std::uint8_t version = 1;
/// Small enough that what is gathered for one section stays in the cache.
constexpr std::size_t section_keys = 16384;

/// Returns the owner's header.
Reader open_save(Reader& reader) {
  if (reader.get<std::uint8_t>() != version) throw Failure("the state was saved by a newer version of weir");
  return Reader(reader.get_text());
}

}  // namespace

void TrackedKeys::resolve(const KeyRows& keys, std::vector<KeyId>& ids, std::vector<std::uint32_t>* added) {
  ids.resize(keys.rows);
  KeyTable::resolve(keys, ids.data(), added);
  if (tracking_) marks_.grow_to(id_limit());
}

void TrackedKeys::erase(std::span<const KeyId> ids) {
  if (tracking_) {
    std::vector<KeyId> known;
    for (KeyId id : ids) {
      if ((marks_[id] & saved) != 0) known.push_back(id);
      marks_[id] &= listed;
    }
    if (!known.empty()) {
      erased_.put<std::uint8_t>(1);
      KeyTable::save(erased_, known);
      erased_count_ += known.size();
    }
  }
  KeyTable::erase(ids);
}

std::vector<KeyId> TrackedKeys::compact() {
  std::vector<KeyId> kept = KeyTable::compact();
  if (!tracking_) return kept;
  marks_.keep(kept);
  touched_ = {};
  for (KeyId id = 0; id < kept.size(); ++id) {
    if ((marks_[id] & listed) != 0) touched_.push_back(id);
  }
  if (kept.empty()) stop_tracking();
  return kept;
}

void TrackedKeys::stop_tracking() {
  tracking_ = false;
  marks_ = {};
  touched_ = {};
  erased_.take();
  erased_count_ = 0;
}

std::size_t TrackedKeys::bytes() const {
  return KeyTable::bytes() + marks_.bytes() + touched_.bytes() + erased_.size();
}

SavedState TrackedKeys::save(SaveMode mode, std::string_view header, const WriteState& write) {
  mode = mode_for(mode);
  bool whole = mode == SaveMode::whole;
  Writer writer;
  writer.put(version);
  writer.put_text(header);

  std::size_t candidates = whole ? id_limit() : touched_.size();
  std::size_t written = 0;
  marks_.grow_to(id_limit());
  std::vector<KeyId> ids;
  for (std::size_t next = 0; next < candidates;) {
    ids.clear();
    for (; next < candidates && ids.size() < section_keys; ++next) {
      KeyId id = whole ? static_cast<KeyId>(next) : touched_[next];
      marks_[id] = live(id) ? saved : 0;
      if (live(id)) ids.push_back(id);
    }
    if (ids.empty()) break;
    writer.put<std::uint8_t>(1);
    KeyTable::save(writer, ids);
    write(writer, ids);
    if (written == 0 && next < candidates) {
      writer.reserve((writer.size() + writer.size() / 8) * (std::min(candidates, size()) / ids.size() + 1));
    }
    written += ids.size();
  }
  // The fixed part of a small save says little about the size of a key.
  if (written > 0 && (whole || written >= std::min(size(), section_keys) / 2)) {
    bytes_per_key_ = writer.size() / written;
  }
  writer.put<std::uint8_t>(0);
  std::string erased = erased_.take();
  writer.put_text(whole ? std::string_view() : erased);

  tracking_ = true;
  touched_ = {};
  erased_count_ = 0;
  std::size_t whole_bytes = whole ? writer.size() : header.size() + bytes_per_key_ * size();
  return {mode, writer.take(), whole_bytes};
}

void TrackedKeys::restore(std::span<const std::string_view> chain, KeyRange range,
                          const ReadHeader& read_header, const ReadState& read) {
  // From the newest save back, the first word on a key is the last. Erased keys stay in the table meanwhile.
  std::vector<KeyId> erased;
  std::vector<std::uint32_t> added;
  for (auto blob = chain.rbegin(); blob != chain.rend(); ++blob) {
    Reader reader(*blob);
    Reader header = open_save(reader);
    if (blob == chain.rbegin()) read_header(header);
    std::size_t keys = 0;
    while (reader.get_flag()) {
      std::vector<KeyId> found = load(reader, range, &added);
      std::vector<KeyId> ids(found.size(), no_key);
      marks_.grow_to(id_limit());
      for (std::uint32_t row : added) {
        ids[row] = found[row];
        marks_[ids[row]] = saved;
      }
      read(reader, ids);
      keys += ids.size();
    }
    if (keys > 0) bytes_per_key_ = blob->size() / keys;
    for (Reader sections(reader.get_text()); !sections.at_end();) {
      Reader::require(sections.get_flag());
      std::vector<KeyId> found = load(sections, range, &added);
      for (std::uint32_t row : added) erased.push_back(found[row]);
    }
    Reader::require(reader.at_end());
  }
  KeyTable::erase(erased);
  marks_.grow_to(id_limit());
  tracking_ = true;
}

void TrackedKeys::replay(std::span<const std::string_view> chain, KeyRange range,
                         const ReadHeader& read_header, const ReadState& read,
                         const std::function<void(std::span<const KeyId>)>& forget) {
  if (chain.empty()) return;
  Reader latest(chain.back());
  Reader header = open_save(latest);
  read_header(header);
  for (std::string_view blob : chain) {
    Reader reader(blob);
    open_save(reader);
    // Meanwhile, `listed` marks the keys that this save has dealt with.
    std::vector<KeyId> seen;
    auto see = [&](KeyId id) {
      if (id == no_key || (marks_[id] & listed) != 0) return;
      marks_[id] = listed;
      seen.push_back(id);
    };
    while (reader.get_flag()) {
      std::vector<KeyId> ids = load(reader, range);
      marks_.grow_to(id_limit());
      for (KeyId id : ids) see(id);
      read(reader, ids);
    }
    std::size_t live_count = seen.size();
    for (Reader sections(reader.get_text()); !sections.at_end();) {
      Reader::require(sections.get_flag());
      for (KeyId id : load_known(sections)) see(id);
    }
    Reader::require(reader.at_end());
    for (std::size_t i = 0; i < seen.size(); ++i) marks_[seen[i]] = i < live_count ? saved : 0;
    forget(std::span(seen).subspan(live_count));
    KeyTable::erase(std::span(seen).subspan(live_count));
  }
  tracking_ = true;
}

}  // namespace weir
