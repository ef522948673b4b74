#include "runtime/expr/regex.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <re2/re2.h>

#include <vector>

#include "dsl/types.hpp"

namespace weir::expr {
namespace {

constexpr std::size_t longest_backtracked_text = 1024;
constexpr std::uint32_t backtracking_steps = 4000;

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

/// Null where PCRE2 would read the pattern in another way than RE2, or can't make machine code here.
pcre2_code* compile_to_machine_code(std::string_view pattern) {
  if (pattern.find("\\v") != std::string_view::npos || pattern.find("\\C") != std::string_view::npos)
    return nullptr;
  int error = 0;
  PCRE2_SIZE place = 0;
  constexpr std::uint32_t options =
      PCRE2_UTF | PCRE2_MATCH_INVALID_UTF | PCRE2_DOLLAR_ENDONLY | PCRE2_ALT_CIRCUMFLEX;
  pcre2_code* code = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(), options,
                                   &error, &place, nullptr);
  if (code == nullptr || pcre2_jit_compile(code, PCRE2_JIT_COMPLETE) == 0) return code;
  pcre2_code_free(code);
  return nullptr;
}

}  // namespace

struct Regex::Engines {
  explicit Engines(std::string_view pattern)
      : linear({pattern.data(), pattern.size()}, RE2::Quiet),
        code(linear.ok() ? compile_to_machine_code(pattern) : nullptr, pcre2_code_free) {
    if (!linear.ok()) throw Failure("bad regular expression: " + linear.error());
    groups.resize(static_cast<std::size_t>(linear.NumberOfCapturingGroups()) + 1);
    match.reset(pcre2_match_data_create(static_cast<std::uint32_t>(groups.size()), nullptr));
    if (!match || !budget) throw std::bad_alloc();
    pcre2_set_match_limit(budget.get(), backtracking_steps);
    offsets = pcre2_get_ovector_pointer(match.get());
  }

  /// Whether there is a match; nothing if RE2 has to say.
  std::optional<bool> backtrack(std::string_view text, std::size_t from) const {
    if (!code || text.size() > longest_backtracked_text) return std::nullopt;
    const int result = pcre2_jit_match(code.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(),
                                       from, 0, match.get(), budget.get());
    return result >= PCRE2_ERROR_NOMATCH ? std::optional(result > 0) : std::nullopt;
  }

  bool search(std::string_view text, std::size_t from, std::size_t group_count) {
    return linear.Match({text.data(), text.size()}, from, text.size(), RE2::UNANCHORED, groups.data(),
                        static_cast<int>(group_count));
  }

  RE2 linear;
  std::vector<re2::StringPiece> groups;
  Owned<pcre2_code> code;
  Owned<pcre2_match_data> match{nullptr, pcre2_match_data_free};
  Owned<pcre2_match_context> budget{pcre2_match_context_create(nullptr), pcre2_match_context_free};
  const PCRE2_SIZE* offsets = nullptr;
};

Regex::Regex(std::string_view pattern)
    : engines_(std::make_unique<Engines>(pattern.empty() ? "" : pattern)) {}
Regex::~Regex() = default;

bool Regex::matches(std::string_view text) {
  if (text.empty()) text = "";
  const auto found = engines_->backtrack(text, 0);
  return found ? *found : engines_->search(text, 0, 0);
}

std::optional<std::string_view> Regex::find(std::string_view text, std::size_t from, std::size_t group) {
  if (group >= engines_->groups.size()) return std::nullopt;
  if (text.empty()) text = "";
  if (const auto found = engines_->backtrack(text, from)) {
    const PCRE2_SIZE* const bounds = engines_->offsets + 2 * group;
    if (!*found || bounds[0] == PCRE2_UNSET) return std::nullopt;
    return text.substr(bounds[0], bounds[1] - bounds[0]);
  }
  const re2::StringPiece& piece = engines_->groups[group];
  if (!engines_->search(text, from, group + 1) || piece.data() == nullptr) return std::nullopt;
  return std::string_view(piece.data(), piece.size());
}

}  // namespace weir::expr
