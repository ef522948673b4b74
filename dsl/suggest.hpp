// "Did you mean": the known name that a mistyped one most likely stands for.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace weir {

/// Ignores ASCII case, and counts a swap of neighbours as one slip. Nothing if no name is close.
std::optional<std::string> nearest_name(std::string_view name, std::span<const std::string> known);

/// "did you mean 'x'?", or empty.
std::string did_you_mean(std::string_view name, std::span<const std::string> known);

}  // namespace weir
