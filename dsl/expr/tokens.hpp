// A cursor over the tokens of an expression or a query. The last token is always `end`, and is never passed.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "dsl/expr/ast.hpp"

namespace weir {

struct Token {
  enum class Kind : std::uint8_t { word, quoted_name, string, number, symbol, end };
  Kind kind = Kind::end;
  /// Without its quotes.
  std::string text;
  /// A word in lower case, or a symbol; else empty. Keywords are matched against it.
  std::string key;
  TextSpan span;

  bool is_name() const { return kind == Kind::word || kind == Kind::quoted_name; }
};

class Tokens {
 public:
  /// `source` must outlive the cursor. Comments are skipped.
  explicit Tokens(std::string_view source);

  const Token& peek(std::size_t ahead = 0) const;
  const Token& next();
  bool at(std::string_view key, std::size_t ahead = 0) const { return peek(ahead).key == key; }
  bool accept(std::string_view key);
  /// Takes both or neither.
  bool accept(std::string_view key, std::string_view following);
  void expect(std::string_view key);
  void expect_end() const;
  const Token& expect_name(std::string_view what);
  /// Digits alone, from `least` to `most`.
  int expect_count(std::string_view what, int least, int most);

  /// From `offset` to the end of the last token taken.
  TextSpan span_from(std::size_t offset) const;
  /// On one line, and cut short if it is long.
  std::string excerpt(TextSpan span) const;
  /// Throws "expected WHAT, found ..." at the next token.
  [[noreturn]] void fail_expecting(std::string_view what, std::string hint = "") const;

 private:
  std::string_view source_;
  std::vector<Token> tokens_;
  std::size_t position_ = 0;
};

}  // namespace weir
