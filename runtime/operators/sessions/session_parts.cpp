// Saved: an array of each session's number of parts (u32), an array of all their times (i64), and their
// AggregateStates.
#include "runtime/operators/sessions/session_parts.hpp"

#include <algorithm>
#include <array>
#include <numeric>

namespace weir {
namespace {

template <class Parts>
auto first_from(Parts& parts, Micros time) {
  return std::partition_point(parts.begin(), parts.end(), [&](const auto& part) { return part.time < time; });
}

}  // namespace

SessionParts::Parts& SessionParts::parts_of(SessionId id) {
  if (id >= parts_.size()) parts_.resize(id + std::size_t{1});
  return parts_[id];
}

std::uint32_t SessionParts::new_group() {
  if (free_.empty()) return group_limit_++;
  std::uint32_t group = free_.back();
  free_.pop_back();
  return group;
}

void SessionParts::add(SessionId id, std::uint32_t slot, Micros time, Micros settled) {
  Parts& parts = parts_of(id);
  if (parts.size() == parts.capacity()) merge_settled(parts, settled);
  auto part = first_from(parts, time);
  if (part == parts.end() || part->time != time) part = parts.insert(part, {time, new_group()});
  groups_.push_back(part->group);
  slots_.push_back(slot);
}

void SessionParts::merge_settled(Parts& parts, Micros settled) {
  auto end = first_from(parts, settled);
  if (end - parts.begin() < 2) return;
  for (auto part = parts.begin() + 1; part != end; ++part) {
    survivors_.push_back(parts.front().group);
    merged_.push_back(part->group);
    forgotten_.push_back(part->group);
  }
  parts.front().time = end[-1].time;
  parts.erase(parts.begin() + 1, end);
  // Half empty, so that the next few rows don't each move all the parts.
  parts.reserve(2 * parts.size());
}

void SessionParts::join(SessionId survivor, SessionId swallowed) {
  if (!has(survivor) || !has(swallowed)) {
    forget(survivor);
    return forget(swallowed);
  }
  Parts& parts = parts_[survivor];
  const Parts others = std::exchange(parts_[swallowed], {});
  auto seam = parts.insert(parts.end(), others.begin(), others.end());
  std::inplace_merge(parts.begin(), seam, parts.end(), [](Part a, Part b) { return a.time < b.time; });
}

void SessionParts::forget(SessionId id) {
  if (!has(id)) return;
  for (Part part : std::exchange(parts_[id], {})) forgotten_.push_back(part.group);
}

void SessionParts::update(const Batch& taken, const WaitingRows& waiting) {
  states_.resize(group_limit_);
  if (!groups_.empty()) {
    states_.update(groups_, taken, slots_);
    waiting.mark_gaps(states_, groups_, taken, slots_);
  }
  if (!merged_.empty()) states_.merge(survivors_, states_, merged_);
  for (Selection* done : {&groups_, &slots_, &survivors_, &merged_}) done->clear();
  free_forgotten();
}

void SessionParts::free_forgotten() {
  states_.reset(forgotten_);
  free_.insert(free_.end(), forgotten_.begin(), forgotten_.end());
  forgotten_.clear();
}

std::optional<SessionParts::Seam> SessionParts::seam_at(SessionId id, Micros time) const {
  if (!has(id)) return std::nullopt;
  auto after = first_from(parts_[id], time);
  if (after == parts_[id].begin() || after == parts_[id].end()) return std::nullopt;
  return Seam{after[-1].time, after->time};
}

void SessionParts::split(SessionId id, Seam seam, SessionId head, AggregateStates& wholes) {
  Parts& earlier = parts_of(head);
  Parts& later = parts_[id];
  auto after = first_from(later, seam.after);
  earlier.assign(later.begin(), after);
  later.erase(later.begin(), after);

  Selection sessions;
  Selection groups;
  for (SessionId session : {head, id}) {
    sessions.insert(sessions.end(), parts_[session].size(), session);
    for (Part part : parts_[session]) groups.push_back(part.group);
  }
  wholes.reset(std::array{id});
  wholes.merge(sessions, states_, groups);
}

void SessionParts::save(Writer& writer, Rows ids) {
  std::vector<std::uint32_t> counts;
  std::vector<Micros> times;
  Selection groups;
  for (SessionId id : ids) {
    counts.push_back(static_cast<std::uint32_t>(parts_[id].size()));
    for (Part part : parts_[id]) {
      times.push_back(part.time);
      groups.push_back(part.group);
    }
  }
  writer.put_array<std::uint32_t>(counts);
  writer.put_array<Micros>(times);
  states_.save(writer, groups, SaveMode::whole);
}

void SessionParts::load(Reader& reader, Rows ids) {
  auto counts = reader.get_array<std::uint32_t>();
  auto times = reader.get_array<Micros>();
  Reader::require(counts.size() == ids.size() &&
                  times.size() == std::accumulate(counts.begin(), counts.end(), std::size_t{0}));
  Selection groups(times.size(), no_group);
  for (std::size_t k = 0, first = 0; k < ids.size(); first += counts[k++]) {
    for (std::size_t i = first; ids[k] != no_group && i < first + counts[k]; ++i) {
      Reader::require(i == first || times[i - 1] <= times[i]);
      groups[i] = new_group();
      parts_of(ids[k]).push_back({times[i], groups[i]});
    }
  }
  states_.resize(group_limit_);
  states_.load(reader, groups);
}

std::size_t SessionParts::bytes() const {
  return parts_.capacity() * sizeof(Parts) + 2 * (group_limit_ - free_.size()) * sizeof(Part) +
         free_.capacity() * sizeof(std::uint32_t) + states_.bytes();
}

}  // namespace weir
