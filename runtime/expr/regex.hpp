// A compiled regular expression, in RE2's syntax, that takes time linear in the text.
//
// On short text, PCRE2's machine code is several times faster than RE2, but it backtracks. So it gets short
// text and a budget of steps, and RE2 does whatever is longer or runs over. Not thread-safe.
#pragma once

#include <memory>
#include <optional>
#include <string_view>

namespace weir::expr {

class Regex {
 public:
  /// Throws Failure for a bad pattern.
  explicit Regex(std::string_view pattern);
  ~Regex();

  bool matches(std::string_view text);
  /// A group of the first match that starts at or after `from`. Nothing if the group took no part in it.
  std::optional<std::string_view> find(std::string_view text, std::size_t from, std::size_t group);

 private:
  struct Engines;
  std::unique_ptr<Engines> engines_;
};

}  // namespace weir::expr
