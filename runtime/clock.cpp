#include "runtime/clock.hpp"

#include <chrono>

namespace weir {
namespace {

class SystemClock final : public Clock {
 public:
  Micros now() const override {
    auto since_1970 = std::chrono::system_clock::now().time_since_epoch();
    return std::chrono::duration_cast<std::chrono::microseconds>(since_1970).count();
  }
};

}  // namespace

std::shared_ptr<Clock> system_clock() { return std::make_shared<SystemClock>(); }

Micros ManualClock::now() const {
  std::lock_guard lock(mutex_);
  return now_;
}

void ManualClock::watch(const std::function<void()>& jumped) {
  std::lock_guard lock(mutex_);
  watchers_.push_back(jumped);
}

void ManualClock::set(Micros now) {
  std::unique_lock lock(mutex_);
  now_ = now;
  std::vector<std::function<void()>> watchers = watchers_;
  lock.unlock();
  for (const auto& jumped : watchers) jumped();
}

}  // namespace weir
