// The wall clock, behind an interface so that tests can move it.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "dsl/types.hpp"

namespace weir {

/// Thread-safe.
class Clock {
 public:
  virtual ~Clock() = default;
  virtual Micros now() const = 0;
  /// A clock that does not follow real time calls `jumped` after each move, since timers can't know.
  virtual void watch(const std::function<void()>& /*jumped*/) {}
};

std::shared_ptr<Clock> system_clock();

class ManualClock final : public Clock {
 public:
  explicit ManualClock(Micros start) : now_(start) {}
  Micros now() const override;
  void watch(const std::function<void()>& jumped) override;
  void set(Micros now);

 private:
  mutable std::mutex mutex_;
  Micros now_;
  std::vector<std::function<void()>> watchers_;
};

}  // namespace weir
