// What a run says about itself: the progress line, and the closing summary.
#pragma once

#include "cli/monitor/monitor.hpp"
#include "cli/run/console.hpp"

namespace weir {

/// At most `width` characters.
std::string progress_line(const Reading& reading, std::size_t width);

/// The rows that a run lost, even when quiet; then its totals.
void summarise(const Reading& reading, Verbosity verbosity, Console& console);

}  // namespace weir
