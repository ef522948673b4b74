#include "dsl/suggest.hpp"
#include "dsl/words.hpp"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <numeric>
#include <vector>

namespace weir {
namespace {

/// Comparing costs the product of two lengths, and nobody types a longer name by hand.
constexpr std::size_t longest_compared = 128;

/// The optimal string alignment distance.
std::size_t slips_between(std::string_view a, std::string_view b) {
  std::vector<std::size_t> older(b.size() + 1), previous(b.size() + 1), row(b.size() + 1);
  std::iota(previous.begin(), previous.end(), 0);
  for (std::size_t i = 1; i <= a.size(); ++i) {
    row[0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({previous[j] + 1, row[j - 1] + 1, previous[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      const bool swapped = i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1];
      if (swapped) row[j] = std::min(row[j], older[j - 2] + 1);
    }
    older.swap(previous);
    previous.swap(row);
  }
  return previous.back();
}

}  // namespace

std::optional<std::string> nearest_name(std::string_view name, std::span<const std::string> known) {
  if (name.empty() || name.size() > longest_compared) return std::nullopt;
  const std::string typed = lower_case(name);
  const std::size_t allowed = (typed.size() + 1) / 3;
  std::optional<std::string> best;
  std::size_t fewest = allowed + 2;
  for (const std::string& candidate : known) {
    if (candidate.size() > longest_compared) continue;
    const std::string lower = absl::AsciiStrToLower(candidate);
    std::size_t slips = slips_between(typed, lower);
    if (slips > allowed) {
      // A name that was cut short or run on ranks behind every plain slip.
      const bool extends = lower.starts_with(typed) || typed.starts_with(lower);
      if (!extends || std::min(typed.size(), lower.size()) < 3) continue;
      slips = allowed + 1;
    }
    if (slips < fewest) {
      fewest = slips;
      best = candidate;
    }
  }
  return best;
}

std::string did_you_mean(std::string_view name, std::span<const std::string> known) {
  const auto nearest = nearest_name(name, known);
  return nearest ? "did you mean '" + *nearest + "'?" : "";
}

}  // namespace weir
