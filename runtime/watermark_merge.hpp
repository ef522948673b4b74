// The watermark of a step with several inputs. An idle input holds nothing back; when only idle ones are
// left, the furthest of them leads.
#pragma once

#include <algorithm>
#include <optional>

#include "dsl/types.hpp"

namespace weir {

class WatermarkMerge {
 public:
  void add(Micros watermark, bool input_idle) {
    if (watermark == end_of_time) return;
    if (input_idle) {
      greatest_idle_ = std::max(greatest_idle_.value_or(start_of_time), watermark);
    } else {
      least_active_ = std::min(least_active_, watermark);
    }
  }

  bool idle() const { return least_active_ == end_of_time && greatest_idle_; }
  /// Lower than an earlier merge's if an input has woken since.
  Micros watermark() const { return idle() ? *greatest_idle_ : least_active_; }

 private:
  Micros least_active_ = end_of_time;
  std::optional<Micros> greatest_idle_;
};

}  // namespace weir
