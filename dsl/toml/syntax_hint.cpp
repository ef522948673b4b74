#include "dsl/toml/syntax_hint.hpp"

#include <absl/strings/ascii.h>

#include <algorithm>

namespace weir {
namespace {

struct Impostor {
  std::string_view character;
  std::string_view fix;
};

constexpr std::string_view curly = R"(these are typographic quotes; retype them as plain " or ')";
constexpr std::string_view full_width = "there are full-width characters here; retype them in ASCII";
constexpr std::string_view unseen =
    "there is a non-breaking or invisible space here; retype it as a plain space";
/// The two-byte entries start U+FF00 to U+FF7F, which hold a wide twin of each ASCII character.
constexpr Impostor impostors[] = {
    {"\u201C", curly},      {"\u201D", curly},      {"\u2018", curly},        {"\u2019", curly},
    {"\u201E", curly},      {"\u00AB", curly},      {"\xEF\xBC", full_width}, {"\xEF\xBD", full_width},
    {"\u3010", full_width}, {"\u3011", full_width}, {"\u00A0", unseen},       {"\u202F", unseen},
    {"\u200B", unseen},     {"\u3000", unseen},     {"\uFEFF", unseen},
};

bool has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

std::string_view trimmed(std::string_view text) {
  while (!text.empty() && absl::ascii_isspace(text.front())) text.remove_prefix(1);
  while (!text.empty() && absl::ascii_isspace(text.back())) text.remove_suffix(1);
  return text;
}

}  // namespace

std::string impostor_hint(std::string_view text) {
  for (const Impostor& impostor : impostors) {
    if (has(text, impostor.character)) return std::string(impostor.fix);
  }
  return {};
}

std::string syntax_hint(std::string_view source, std::size_t offset, std::string_view message) {
  const std::size_t start = offset == 0 ? 0 : source.rfind('\n', offset - 1) + 1;
  const std::string_view line = trimmed(source.substr(start, source.find('\n', offset) - start));
  const std::string_view rest = source.substr(offset);

  if (has(message, "utf-8")) return "the file is in another encoding; save it as UTF-8";
  if (has(source, "\r") && !has(source, "\n"))
    return "lines end in a bare CR; save the file with LF or CRLF line ends";
  if (has(message, "redefine"))
    return "each key and each [table] may appear only once; remove one, or add the missing [header]";
  if (has(message, "escape sequence") || (has(message, "hex digit") && has(line, "\\"))) {
    return R"(in "double quotes" a backslash starts an escape; use 'single quotes', or / in a path)";
  }
  if (std::string hint = impostor_hint(rest.substr(0, 3)); !hint.empty()) return hint;
  if (line.starts_with("//") || line.starts_with("--") || line.starts_with(';') || rest.starts_with("//")) {
    return "a comment starts with #";
  }
  if (std::string hint = impostor_hint(line.substr(0, line.find('#'))); !hint.empty() && !has(line, "\""))
    return hint;
  if (line.starts_with("```")) return "remove the ``` lines around the job";
  if (line.starts_with('[')) return "a step's header stands alone on its line, like [window.today]";

  const std::size_t equals = line.find('=');
  if (equals == std::string_view::npos) {
    if (has(line, ": ") || line.ends_with(':')) return "write key = value, with = and not a colon";
    if (has(message, "expected '='"))
      return "a job is TOML, with lines of key = value; 'weir init FILE' starts one from a data file";
  } else if (std::string_view value = trimmed(line.substr(equals + 1, line.find('#', equals) - equals - 1));
             value.empty()) {
    return "the value must start on the key's line";
  } else if (value == "True" || value == "False" || value == "TRUE" || value == "FALSE") {
    return "true and false are written in lower case";
  } else if (!has("\"'[{", value.substr(0, 1))) {
    return R"(text, durations and variables need quotes, like size = "5m")";
  } else if (value.starts_with('{') && !has(value, "}")) {
    return "a { table } must stay on one line";
  }
  if (std::string hint = impostor_hint(line); has(hint, "quotes")) return hint;
  if (has(message, "expected comma")) return "a comma or the closing ] is missing before this";
  if (std::count(line.begin(), line.end(), '"') % 2 == 1) {
    return R"(a quote is not closed; text of several lines goes between """ and """)";
  }
  if (rest.starts_with(',') || rest.starts_with(';'))
    return R"(nothing follows a value; a list is written ["a", "b"])";
  if (has(line, "[") && !has(line, "\"")) return R"(a list's entries need quotes, like ["a", "b"])";
  return {};
}

}  // namespace weir
