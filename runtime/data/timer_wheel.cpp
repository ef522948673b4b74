#include "runtime/data/timer_wheel.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace weir {

void sort_timers(std::vector<Timer>& timers) {
  constexpr std::size_t radix_pays = 128;
  constexpr unsigned most_bits = 11;
  auto earlier = [](const Timer& a, const Timer& b) { return a.time < b.time; };
  if (std::is_sorted(timers.begin(), timers.end(), earlier)) return;
  if (timers.size() < radix_pays) return std::stable_sort(timers.begin(), timers.end(), earlier);

  Micros least = end_of_time;
  for (const Timer& timer : timers) least = std::min(least, timer.time);
  auto offset = [least](const Timer& timer) {
    return static_cast<std::uint64_t>(timer.time) - static_cast<std::uint64_t>(least);
  };
  std::uint64_t varying = 0;
  for (const Timer& timer : timers) varying |= offset(timer);
  unsigned low = std::countr_zero(varying);
  unsigned high = 64 - std::countl_zero(varying);
  unsigned passes = (high - low + most_bits - 1) / most_bits;
  unsigned bits = (high - low + passes - 1) / passes;
  std::uint64_t mask = (std::uint64_t{1} << bits) - 1;

  std::vector<Timer> sorted(timers.size());
  std::array<std::uint32_t, 1U << most_bits> starts{};
  for (unsigned shift = low; shift < high; shift += bits) {
    std::fill_n(starts.begin(), mask + 1, 0);
    for (const Timer& timer : timers) ++starts[offset(timer) >> shift & mask];
    std::exclusive_scan(starts.begin(), starts.begin() + mask + 1, starts.begin(), 0U);
    for (const Timer& timer : timers) sorted[starts[offset(timer) >> shift & mask]++] = timer;
    timers.swap(sorted);
  }
}

void TimerWheel::place_loose(Timer timer) {
  loose_.add(timer);
  if (wheel_ || loose_.timers.size() <= few) return;
  wheel_ = std::make_unique<Wheel>();
  for (Timer loose : std::exchange(loose_, {}).timers) place(loose);
}

void TimerWheel::take_loose(Micros bound, std::vector<Timer>& due) {
  if (loose_.timers.empty() || loose_.earliest > bound) return;
  for (Timer timer : std::exchange(loose_, {}).timers) {
    if (timer.time <= bound) {
      due.push_back(timer);
    } else {
      loose_.add(timer);
    }
  }
}

/// The bound has gone back, as when a TTL is raised, and the timers behind the cursor would be searched
/// again and again.
void TimerWheel::rewind() {
  std::vector<Timer> timers = all();
  wheel_ = std::make_unique<Wheel>();
  cursor_ = std::exchange(loose_, {}).earliest;
  for (Timer timer : timers) place(timer);
}

std::vector<Timer> TimerWheel::all() const {
  std::vector<Timer> timers = loose_.timers;
  if (!wheel_) return timers;
  for (const auto& level : wheel_->buckets) {
    for (const Bucket& bucket : level)
      timers.insert(timers.end(), bucket.timers.begin(), bucket.timers.end());
  }
  return timers;
}

Micros TimerWheel::take(Micros bound, std::size_t limit, std::vector<Timer>& due) {
  due.clear();
  take_loose(bound, due);
  if (wheel_ && loose_.timers.size() > few + size_ / 64) rewind();
  for (unsigned level = 0; wheel_ && level < levels;) {
    if (wheel_->occupied[level] == 0) {
      ++level;
      continue;
    }
    unsigned digit = std::countr_zero(wheel_->occupied[level]);
    Bucket& first = wheel_->buckets[level][digit];
    std::uint64_t span = (std::uint64_t{1} << level * digit_bits) - 1;
    if ((ordinal(first.earliest) & ~span) > ordinal(bound)) break;
    if (!due.empty() && due.size() >= limit && first.earliest <= bound) {
      // The cursor stays, since it may not enter a bucket without emptying it.
      size_ -= due.size();
      return first.earliest - 1;
    }

    Bucket bucket = std::exchange(first, {});
    wheel_->occupied[level] &= wheel_->occupied[level] - 1;
    cursor_ = std::max(cursor_, std::min(bucket.earliest, bound));
    // A bucket that is too large to take at once is spread over the finer levels first.
    bool spread = level > 0 && bucket.timers.size() > limit;
    for (Timer timer : bucket.timers) {
      if (spread || timer.time > bound) {
        place(timer);
      } else {
        due.push_back(timer);
      }
    }
    level = 0;
  }
  cursor_ = std::max(cursor_, bound);
  size_ -= due.size();
  return bound;
}

Micros TimerWheel::earliest() const {
  if (!wheel_ || !loose_.timers.empty()) return loose_.earliest;
  for (unsigned level = 0; level < levels; ++level) {
    std::uint64_t occupied = wheel_->occupied[level];
    if (occupied != 0) return wheel_->buckets[level][std::countr_zero(occupied)].earliest;
  }
  return end_of_time;
}

}  // namespace weir
