// What usually lies behind an error in a file that a person typed or pasted. Each gives a fix, or nothing.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace weir {

/// For a TOML syntax error at `offset`.
std::string syntax_hint(std::string_view source, std::size_t offset, std::string_view message);

/// For a character in `text` that only looks like ASCII.
std::string impostor_hint(std::string_view text);

}  // namespace weir
