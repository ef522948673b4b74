// The paths of json_value: members and indexes only, so that a path leads to at most one value.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace weir {

/// Each step is a member's name or an array's index.
using JsonPath = std::vector<std::variant<std::string, std::size_t>>;

/// "$.a.b[0]['c d']", perhaps after "lax" or "strict". Nothing for any other text.
std::optional<JsonPath> parse_json_path(std::string_view text);

}  // namespace weir
