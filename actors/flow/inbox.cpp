#include "actors/flow/inbox.hpp"

#include <algorithm>

#include "actors/flow/rejoin.hpp"
#include "runtime/watermark_merge.hpp"

namespace weir::actors {
namespace {

/// A channel's first parcel, as a merge by time reads it.
struct Cursor {
  const Batch* batch = nullptr;
  const Micros* times = nullptr;
  Micros early_from = 0;
  std::size_t row = 0;
  std::size_t rows = 0;

  /// Early results go out as soon as they are first in their channel.
  Micros place() const {
    Micros time = times[batch->slot(row)];
    return time >= early_from ? start_of_time : time;
  }
};

}  // namespace

Inbox::Inbox(const Topology& topology, std::uint32_t stage, std::uint32_t copy, Refund refund)
    : copy_(copy), refund_(std::move(refund)) {
  for (std::uint32_t id : topology.stages[stage].inputs) {
    const Link& link = topology.links[id];
    bool straight = link.spread == Spread::straight;
    std::vector<Channel> channels(straight ? 1 : topology.stages[link.from].copies());
    for (std::uint32_t i = 0; i < channels.size(); ++i) channels[i].sender = straight ? copy : i;
    inlets_.push_back({id, link, std::move(channels)});
  }
}

void Inbox::add(Parcel parcel) {
  auto inlet =
      std::find_if(inlets_.begin(), inlets_.end(), [&](const Inlet& i) { return i.id == parcel.link; });
  if (inlet == inlets_.end()) throw Failure("a batch came from a step that this one does not read");
  std::size_t channel = inlet->link.spread == Spread::straight ? 0 : parcel.sender;
  inlet->channels.at(channel).waiting.push_back(std::move(parcel));
}

std::optional<Parcel> Inbox::next() {
  for (std::size_t tried = 0; tried < inlets_.size(); ++tried) {
    turn_ = (turn_ + 1) % inlets_.size();
    if (std::optional<Parcel> parcel = take(inlets_[turn_])) {
      parcel->progress = merged_progress();
      return parcel;
    }
  }
  return take_barrier();
}

Parcel Inbox::pop(const Inlet& inlet, Channel& channel) {
  Parcel parcel = std::move(channel.waiting.front());
  channel.waiting.pop_front();
  channel.progress = parcel.progress;
  channel.given = 0;
  // Credit goes back in halves of a channel's whole. A sender that has none is owed more than that.
  channel.owed += parcel.cost;
  if (channel.owed >= channel_credit / 2) {
    refund_(inlet.link.from, channel.sender, Credit{inlet.id, copy_, channel.owed});
    channel.owed = 0;
  }
  return parcel;
}

std::optional<Parcel> Inbox::take(Inlet& inlet) {
  switch (inlet.link.gather) {
    case Gather::any: return take_any(inlet);
    case Gather::in_turn: return take_in_turn(inlet);
    case Gather::by_position: return take_by_position(inlet);
    case Gather::by_time: break;
  }
  return take_by_time(inlet);
}

std::optional<Parcel> Inbox::take_any(Inlet& inlet) {
  for (std::size_t tried = 0; tried < inlet.channels.size(); ++tried) {
    inlet.turn = (inlet.turn + 1) % inlet.channels.size();
    if (!inlet.channels[inlet.turn].has_data()) continue;
    Parcel parcel = pop(inlet, inlet.channels[inlet.turn]);
    take_least_of_channels(inlet);
    return parcel;
  }
  return std::nullopt;
}

std::optional<Parcel> Inbox::take_in_turn(Inlet& inlet) {
  if (!inlet.channels[inlet.turn].has_data()) return std::nullopt;
  Parcel parcel = pop(inlet, inlet.channels[inlet.turn]);
  inlet.turn = (inlet.turn + 1) % inlet.channels.size();
  inlet.progress = parcel.progress;
  return parcel;
}

std::optional<Parcel> Inbox::take_by_position(Inlet& inlet) {
  auto has_data = [](const Channel& channel) { return channel.has_data(); };
  if (!std::all_of(inlet.channels.begin(), inlet.channels.end(), has_data)) return std::nullopt;
  std::vector<BatchPtr> pieces;
  for (Channel& channel : inlet.channels) pieces.push_back(pop(inlet, channel).batch);
  take_least_of_channels(inlet);
  return Parcel{.batch = rejoin(std::move(pieces))};
}

std::optional<Parcel> Inbox::take_by_time(Inlet& inlet) {
  for (Channel& channel : inlet.channels) {
    while (channel.has_data() && rows_in(channel.waiting.front().batch) == 0) pop(inlet, channel);
  }
  BatchPtr batch = merge_by_time(inlet);
  Progress before = inlet.progress;
  take_least_of_channels(inlet);
  if (!batch && inlet.progress == before) return std::nullopt;
  return Parcel{.batch = std::move(batch)};
}

// Merges until one channel's first parcel is used up, or the next row might yet be undercut by a channel that
// has nothing waiting. A channel at a barrier undercuts nothing: its sender has emitted all that was due.
BatchPtr Inbox::merge_by_time(Inlet& inlet) {
  Micros bound = end_of_time;
  std::vector<Channel*> channels;
  std::vector<Cursor> cursors;
  for (Channel& channel : inlet.channels) {
    if (channel.waiting.empty()) bound = std::min(bound, channel.progress.settled);
    if (!channel.has_data()) continue;
    const Parcel& parcel = channel.waiting.front();
    channels.push_back(&channel);
    cursors.push_back({parcel.batch.get(), parcel.batch->times->data<Micros>(), parcel.progress.early_from,
                       channel.given, parcel.batch->rows()});
  }
  if (cursors.empty()) return nullptr;

  std::vector<std::uint32_t> order;
  for (bool used_up = false; !used_up;) {
    std::uint32_t least = 0;
    Micros least_place = end_of_time;
    Micros limit = bound;
    for (std::uint32_t i = 0; i < cursors.size(); ++i) {
      Micros place = cursors[i].place();
      limit = std::min(limit, std::max(place, least_place));
      least = place < least_place ? i : least;
      least_place = std::min(place, least_place);
    }
    if (least_place > bound) break;
    Cursor& cursor = cursors[least];
    do {
      order.push_back(least);
      used_up = ++cursor.row == cursor.rows;
    } while (!used_up && cursor.place() <= limit);
  }

  std::vector<BatchPtr> parts;
  BatchPtr only_part;
  for (std::size_t i = 0; i < channels.size(); ++i) {
    Channel& channel = *channels[i];
    std::size_t count = cursors[i].row - channel.given;
    parts.push_back(slice(channel.waiting.front().batch, channel.given, count));
    if (count == order.size()) only_part = parts.back();
    channel.given = cursors[i].row;
    if (cursors[i].row == cursors[i].rows) pop(inlet, channel);
  }
  return only_part ? only_part : interleave(parts, order);
}

std::optional<Parcel> Inbox::take_barrier() {
  for (const Inlet& inlet : inlets_) {
    auto at_barrier = [](const Channel& channel) { return channel.at_barrier(); };
    if (!std::all_of(inlet.channels.begin(), inlet.channels.end(), at_barrier)) return std::nullopt;
  }
  std::optional<Parcel> barrier;
  for (Inlet& inlet : inlets_) {
    for (Channel& channel : inlet.channels) {
      barrier = std::move(channel.waiting.front());
      channel.waiting.pop_front();
    }
  }
  return barrier;
}

void Inbox::take_least_of_channels(Inlet& inlet) {
  inlet.progress = {.watermark = end_of_time, .idle = true};
  for (const Channel& channel : inlet.channels) {
    inlet.progress.watermark = std::min(inlet.progress.watermark, channel.progress.watermark);
    inlet.progress.idle = inlet.progress.idle && channel.progress.idle;
  }
}

// Idle inputs hold nothing back. When the only inputs left are idle, the furthest of them leads.
Progress Inbox::merged_progress() {
  WatermarkMerge merge;
  for (const Inlet& inlet : inlets_) merge.add(inlet.progress.watermark, inlet.progress.idle);
  watermark_ = std::max(watermark_, merge.watermark());
  return {.watermark = watermark_, .idle = merge.idle()};
}

}  // namespace weir::actors
