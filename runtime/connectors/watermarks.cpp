#include "runtime/connectors/watermarks.hpp"

#include <algorithm>

namespace weir {
namespace {

/// A drifting watermark stops at each multiple of this, so windows that end on one close on time.
constexpr Micros drift_step = 50 * millisecond;

Micros minus(Micros time, Micros length) {
  Micros result = 0;
  if (__builtin_sub_overflow(time, length, &result)) return length > 0 ? start_of_time : end_of_time;
  return result;
}

}  // namespace

TimeSpread TimeSpread::of(const Column& times) {
  const Micros* time = times.data<Micros>();
  TimeSpread spread;
  // Unsigned, since two times may lie further apart than a Micros can say.
  std::uint64_t disorder = 0;
  for (std::size_t row = 0; row < times.size(); ++row) {
    spread.least = std::min(spread.least, time[row]);
    spread.greatest = std::max(spread.greatest, time[row]);
    disorder = std::max(disorder, std::uint64_t(spread.greatest) - std::uint64_t(time[row]));
  }
  spread.disorder = static_cast<Micros>(std::min<std::uint64_t>(disorder, end_of_time));
  return spread;
}

bool feeds(const Plan& plan, std::size_t source, bool (*test)(const Step&)) {
  std::vector<bool> reached(plan.steps.size());
  reached[source] = true;
  for (std::size_t i = source + 1; i < plan.steps.size(); ++i) {
    const Step& step = plan.steps[i];
    reached[i] = std::any_of(step.inputs.begin(), step.inputs.end(),
                             [&](StreamRef input) { return reached[input.step]; });
    if (reached[i] && test(step)) return true;
  }
  return false;
}

void Watermarks::configure(const Plan& plan, std::size_t source) {
  configure(*plan.steps[source].as<SourceStep>());
  marks_every_row_ = feeds(plan, source, [](const Step& step) {
    const auto* dedup = step.as<DedupStep>();
    return dedup != nullptr && dedup->emit == DedupStep::Emit::changes &&
           (dedup->keep == DedupStep::Keep::last || dedup->order == DedupStep::Order::event_time);
  });
}

void Watermarks::configure(const SourceStep& step) {
  delay_ = step.event_time ? step.watermark_delay : std::nullopt;
  idle_timeout_ = step.bounded ? std::nullopt : step.idle_timeout;
  max_ahead_ = step.max_ahead;
  next_silence_ = start_of_time;
  if (idle_timeout_) return;
  for (auto& [name, partition] : partitions_) wake(name, partition.heard, start_of_time);
  drift_.reset();
}

Watermarks::Partitions::iterator Watermarks::wake(const std::string& partition, Micros now, Micros saved) {
  auto [entry, added] = partitions_.try_emplace(partition);
  Partition& state = entry->second;
  if (added || state.silent) {
    state = {std::max({state.watermark, saved, watermark_}), now, false};
    holding_.emplace(state.watermark, entry->first);
    if (idle_timeout_) next_silence_ = std::min(next_silence_, now + *idle_timeout_);
    drift_.reset();
  }
  return entry;
}

void Watermarks::open(const std::string& partition, Micros now, Micros saved) {
  if (!partitions_.contains(partition)) wake(partition, now, saved);
}

void Watermarks::close(const std::string& partition) {
  auto entry = partitions_.find(partition);
  if (entry == partitions_.end()) return;
  holding_.erase({entry->second.watermark, entry->first});
  if (holding_.empty()) watermark_ = std::max(watermark_, entry->second.watermark);
  partitions_.erase(entry);
  next_silence_ = start_of_time;
  settle();
}

ColumnPtr Watermarks::observe(const std::string& partition, const Column& times, TimeSpread spread,
                              Micros now) {
  auto entry = wake(partition, now, start_of_time);
  entry->second.heard = now;
  if (!delay_ || times.size() == 0) return nullptr;

  Micros& watermark = entry->second.watermark;
  auto place = holding_.extract({watermark, entry->first});
  ColumnPtr each;
  if (marks_every_row_ || spread.least < watermark || spread.disorder > *delay_ ||
      minus(spread.greatest, max_ahead_) > now) {
    each = observe_each(watermark, times, now);
  } else {
    watermark = std::max(watermark, minus(spread.greatest, *delay_));
  }
  place.value().first = watermark;
  holding_.insert(std::move(place));
  settle();
  return each;
}

ColumnPtr Watermarks::observe_each(Micros& watermark, const Column& times, Micros now) {
  auto each = make_column(times.type(), times.size());
  const Micros* time = times.data<Micros>();
  Micros* before = each->data<Micros>();
  const Micros horizon = minus(now, -max_ahead_);
  const Micros delay = *delay_;
  Micros current = watermark;
  bool any_behind = false;
  for (std::size_t row = 0, rows = times.size(); row < rows; ++row) {
    before[row] = current;
    any_behind |= time[row] < current;
    if (time[row] <= horizon) [[likely]] {
      current = std::max(current, minus(time[row], delay));
    } else {
      ++ahead_rows_;
      last_lead_ = minus(time[row], now);
    }
  }
  watermark = current;
  return any_behind || marks_every_row_ ? each : nullptr;
}

void Watermarks::wake_all(Micros now) {
  for (const auto& [name, partition] : partitions_) wake(name, now, start_of_time);
}

void Watermarks::settle() {
  if (!holding_.empty()) watermark_ = std::max(watermark_, holding_.begin()->first);
}

void Watermarks::advance(Micros now, const Busy& busy) {
  if (!idle_timeout_ || watermark_ == end_of_time) return;
  if (now >= next_silence_) find_silent(now, busy);
  if (!drift_) return;
  watermark_ = std::max(watermark_, drift_->watermark + (now - drift_->since));
  Micros past_step = (watermark_ % drift_step + drift_step) % drift_step;
  drift_->next_step = drift_->since + (watermark_ - drift_->watermark) + drift_step - past_step;
}

void Watermarks::find_silent(Micros now, const Busy& busy) {
  next_silence_ = end_of_time;
  Micros greatest = watermark_;
  std::optional<Micros> last_fell_silent;
  for (auto& [name, partition] : partitions_) {
    greatest = std::max(greatest, partition.watermark);
    if (partition.silent) continue;
    if (partition.heard + *idle_timeout_ <= now && busy && busy(name)) partition.heard = now;
    Micros due = partition.heard + *idle_timeout_;
    if (due > now) {
      next_silence_ = std::min(next_silence_, due);
      continue;
    }
    partition.silent = true;
    holding_.erase({partition.watermark, name});
    last_fell_silent = std::max(last_fell_silent.value_or(due), due);
  }
  settle();
  if (holding_.empty() && !drift_ && greatest != start_of_time) {
    drift_ = Drift{greatest, last_fell_silent.value_or(now)};
  }
}

std::optional<Micros> Watermarks::next_timer() const {
  if (!idle_timeout_ || watermark_ == end_of_time) return std::nullopt;
  if (drift_) return drift_->next_step;
  if (next_silence_ == end_of_time) return std::nullopt;
  return std::max<Micros>(next_silence_, 0);
}

Micros Watermarks::watermark_of(const std::string& partition) const {
  auto entry = partitions_.find(partition);
  return entry == partitions_.end() ? watermark_ : std::max(watermark_, entry->second.watermark);
}

std::vector<std::string> Watermarks::partitions() const {
  std::vector<std::string> names;
  for (const auto& [name, partition] : partitions_) names.push_back(name);
  return names;
}

std::optional<Watermarks::Slowest> Watermarks::slowest() const {
  if (holding_.empty()) return std::nullopt;
  std::string_view name = holding_.begin()->second;
  return Slowest{name, partitions_.at(std::string(name)).heard};
}

}  // namespace weir
