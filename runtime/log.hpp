// Where a job's remarks go. The library has no logger of its own.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace weir {

enum class Severity : std::uint8_t { info, warning, error };

/// Called from any thread. `step` is empty for the job as a whole.
using Log = std::function<void(Severity severity, const std::string& step, const std::string& message)>;

}  // namespace weir
