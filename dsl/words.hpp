// Small lists of words, written as one string with a space between each two.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace weir {

bool is_one_of(std::string_view word, std::string_view words);
std::vector<std::string> words_of(std::string_view words);

/// "a, b or c".
std::string either_of(std::span<const std::string> names);

/// Changes only ASCII letters.
std::string lower_case(std::string_view text);

}  // namespace weir
