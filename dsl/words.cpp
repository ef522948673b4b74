#include "dsl/words.hpp"

#include <absl/strings/ascii.h>

#include <algorithm>

namespace weir {

bool is_one_of(std::string_view word, std::string_view words) {
  while (!words.empty()) {
    const std::size_t length = std::min(words.find(' '), words.size());
    if (words.substr(0, length) == word) return true;
    words.remove_prefix(std::min(length + 1, words.size()));
  }
  return false;
}

std::vector<std::string> words_of(std::string_view words) {
  std::vector<std::string> split;
  for (std::size_t at = 0; at < words.size(); at += split.back().size() + 1) {
    split.emplace_back(words.substr(at, words.find(' ', at) - at));
  }
  return split;
}

std::string either_of(std::span<const std::string> names) {
  std::string text;
  for (std::size_t i = 0; i < names.size(); ++i) {
    text += (i == 0 ? "" : i + 1 == names.size() ? " or " : ", ") + names[i];
  }
  return text;
}

std::string lower_case(std::string_view text) { return absl::AsciiStrToLower(std::string(text)); }

}  // namespace weir
