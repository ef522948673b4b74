#include "dsl/expr/json_path.hpp"

#include <re2/re2.h>

namespace weir {

std::optional<JsonPath> parse_json_path(std::string_view text) {
  static const RE2 root(R"(\s*(?i:lax\s+|strict\s+)?\$)");
  static const RE2 index(R"(\[(\d{1,9})\])");
  static const RE2 member(R"re(\.([^.\[\]*"'\s()]+)|\."([^"]*)"|\['([^']*)'\]|\["([^"]*)"\])re");
  re2::StringPiece rest(text.data(), text.size());
  if (!RE2::Consume(&rest, root)) return std::nullopt;
  JsonPath path;
  while (!rest.empty()) {
    std::size_t number = 0;
    std::string bare, quoted, single, bracketed;
    if (RE2::Consume(&rest, index, &number)) {
      path.emplace_back(number);
    } else if (RE2::Consume(&rest, member, &bare, &quoted, &single, &bracketed)) {
      path.emplace_back(bare.append(quoted).append(single).append(bracketed));
    } else {
      return std::nullopt;
    }
  }
  return path;
}

}  // namespace weir
