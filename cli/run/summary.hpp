// What a run says about itself: the progress line, and the closing summary.
#pragma once

#include "cli/monitor/monitor.hpp"
#include "cli/run/console.hpp"

namespace weir {

/// At most `width` characters.
std::string progress_line(const Reading& reading, std::size_t width);

/// A live job may never reach its summary, so this speaks of a step's first late rows, and again whenever
/// their lateness has doubled.
class LatenessAlarm {
 public:
  void check(const Reading& reading, Console& console);

 private:
  std::map<std::string, Micros> reported_;
};

/// The rows that a run lost, even when quiet; then its totals.
void summarise(const Reading& reading, Verbosity verbosity, Console& console);

}  // namespace weir
