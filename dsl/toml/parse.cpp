// The only file that includes toml++.
#include <fmt/core.h>
#include <toml++/toml.h>

#include <algorithm>

#include "dsl/limits.hpp"
#include "dsl/toml/node.hpp"
#include "dsl/toml/syntax_hint.hpp"

namespace weir {
namespace {

/// The offset just past the string whose opening quote is at `at`.
std::size_t end_of_string(std::string_view source, std::size_t at) {
  const char quote = source[at];
  const std::string closer(source.substr(at, 3) == std::string(3, quote) ? 3 : 1, quote);
  for (at += closer.size(); at < source.size(); ++at) {
    if (source.substr(at).starts_with(closer)) {
      at += closer.size();
      while (closer.size() == 3 && at < source.size() && source[at] == quote) ++at;
      return at;
    }
    if (source[at] == '\\' && quote == '"') ++at;
  }
  return source.size();
}

/// Where brackets or the parts of a dotted key first go too deep. toml++ recurses on both, and bounds only
/// one.
std::optional<std::size_t> too_deep(std::string_view source) {
  int brackets = 0;
  int dots = 0;
  for (std::size_t at = 0; at < source.size(); ++at) {
    switch (source[at]) {
      case '"':
      case '\'': at = end_of_string(source, at) - 1; break;
      case '#': at = std::min(source.find('\n', at), source.size()) - 1; break;
      case '[':
      case '{': ++brackets; break;
      case ']':
      case '}': brackets = std::max(brackets - 1, 0); break;
      case '.': ++dots; break;
      case '\n':
      case '=':
      case ',': dots = 0; break;
      default: break;
    }
    if (std::max(brackets, dots) > limits::toml_depth) return at;
  }
  return std::nullopt;
}

/// Finds each byte of a string's value in its source, which is known to be valid.
void trace_origins(std::string_view source, Place quoted, Text& text) {
  std::string_view raw = source.substr(quoted.offset, quoted.length);
  const bool escapes = raw.starts_with('"');
  const std::size_t quotes = raw.size() >= 6 && (raw.starts_with(R"(""")") || raw.starts_with("'''")) ? 3 : 1;
  if (raw.size() < 2 * quotes) return;
  std::size_t at = quoted.offset + quotes;
  const std::size_t end = quoted.offset + quoted.length - quotes;
  if (quotes == 3 && source.substr(at).starts_with("\r\n")) ++at;
  if (quotes == 3 && source[at] == '\n') ++at;
  text.place = {at, end - std::min(at, end)};
  if (source.substr(text.place.offset, text.place.length) == text.value) return;

  auto& origins = text.origins;
  while (at < end && origins.size() < text.value.size()) {
    const auto origin = static_cast<std::uint32_t>(at);
    if (source[at] == '\r' && text.value[origins.size()] != '\r') {
      ++at;
    } else if (!escapes || source[at] != '\\') {
      origins.push_back(origin);
      ++at;
    } else if (char escape = source[at + 1]; escape == 'u' || escape == 'U') {
      do origins.push_back(origin);
      while (origins.size() < text.value.size() && (text.value[origins.size()] & 0xC0) == 0x80);
      at += escape == 'u' ? 6 : 10;
    } else if (std::size_t after = source.find_first_not_of(" \t\r\n", at + 1); after > at + 1) {
      at = after;
    } else {
      origins.push_back(origin);
      at += 2;
    }
  }
  origins.resize(text.value.size() + 1, static_cast<std::uint32_t>(end));
}

Place place_of(const toml::source_region& region, const Diagnostics& diagnostics) {
  std::size_t begin = diagnostics.offset_of(region.begin.line, region.begin.column);
  std::size_t end = diagnostics.offset_of(region.end.line, region.end.column);
  return {begin, end - std::min(begin, end)};
}

Node convert(const toml::node& parsed, const Diagnostics& diagnostics) {
  const std::string_view source = diagnostics.source();
  Node node;
  node.place = node.text.place = place_of(parsed.source(), diagnostics);
  auto converted = [&](Node::Kind kind, std::string text) {
    node.kind = kind;
    node.text.value = std::move(text);
    // Text that was not written this way has no finer place than the whole.
    if (node.text.value.size() > node.place.length) node.text.place.length = node.text.value.size();
  };
  if (const auto* table = parsed.as_table()) {
    for (const auto& [key, value] : *table) {
      node.children.push_back(convert(value, diagnostics));
      node.children.back().key = {std::string(key.str()), place_of(key.source(), diagnostics)};
    }
    std::sort(node.children.begin(), node.children.end(),
              [](const Node& a, const Node& b) { return a.key.place.offset < b.key.place.offset; });
  } else if (const auto* array = parsed.as_array()) {
    node.kind = Node::Kind::array;
    for (const toml::node& item : *array) node.children.push_back(convert(item, diagnostics));
  } else if (const auto* string = parsed.as_string()) {
    converted(Node::Kind::string, string->get());
    if (node.place.offset < source.size())
      node.place.length = end_of_string(source, node.place.offset) - node.place.offset;
    trace_origins(source, node.place, node.text);
  } else if (const auto* integer = parsed.as_integer()) {
    converted(Node::Kind::integer, std::to_string(integer->get()));
  } else if (const auto* boolean = parsed.as_boolean()) {
    converted(Node::Kind::boolean, boolean->get() ? "true" : "false");
  } else {
    std::string written(source.substr(node.place.offset, node.place.length));
    std::erase(written, '_');
    converted(parsed.is_floating_point() ? Node::Kind::floating : Node::Kind::time, std::move(written));
  }
  return node;
}

}  // namespace

std::optional<Node> parse_toml(Diagnostics& diagnostics) {
  const std::string_view source = diagnostics.source();
  if (source.size() > limits::job_file_bytes) {
    diagnostics.error(
        {}, fmt::format("a job file may have at most {} MiB", limits::job_file_bytes / limits::mebibyte),
        "is this a data file? 'weir init FILE' starts a job from one");
    return std::nullopt;
  }
  if (source.substr(0, 4).find('\0') != std::string::npos || source.starts_with("\xFF\xFE") ||
      source.starts_with("\xFE\xFF")) {
    diagnostics.error({}, "the file is not UTF-8 text; it may be UTF-16", "save it with the encoding UTF-8");
    return std::nullopt;
  }
  if (auto at = too_deep(source)) {
    diagnostics.error({*at, 1},
                      fmt::format("tables and lists may be nested at most {} deep", limits::toml_depth));
    return std::nullopt;
  }
  try {
    return convert(toml::parse(source), diagnostics);
  } catch (const toml::parse_error& error) {
    std::size_t at = place_of(error.source(), diagnostics).offset;
    std::string_view message = error.description();
    if (message.starts_with("Error while parsing")) message.remove_prefix(message.find(": ") + 2);
    diagnostics.error({at, 1}, fmt::format("invalid TOML: {}", message), syntax_hint(source, at, message));
    return std::nullopt;
  }
}

}  // namespace weir
