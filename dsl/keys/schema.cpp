// The key table as a JSON Schema. It covers names and kinds of values; only the checker knows the rest.
#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "dsl/describe.hpp"
#include "dsl/keys/key.hpp"
#include "dsl/words.hpp"

namespace weir {
namespace {

using Parts = std::vector<std::string>;

/// The key table holds no control characters.
std::string json_text(std::string_view text) {
  std::string json = "\"";
  for (char c : text) {
    if (c == '"' || c == '\\') json += '\\';
    json += c;
  }
  return json + '"';
}

std::string joined(const Parts& parts) {
  std::string text;
  for (const std::string& part : parts) text += (text.empty() ? "" : ", ") + part;
  return text;
}

std::string member(std::string_view name, std::string_view json) {
  return fmt::format("{}: {}", json_text(name), json);
}
std::string array(const Parts& items) { return "[" + joined(items) + "]"; }

std::string object(const Parts& members) {
  std::string text = joined(members);
  constexpr std::size_t longest_line = 90;
  if (text.size() <= longest_line) return "{" + text + "}";
  text = "{";
  for (const std::string& part : members) {
    text += text.size() == 1 ? "\n  " : ",\n  ";
    for (char c : part) text += c == '\n' ? "\n  " : std::string(1, c);
  }
  return text + "\n}";
}

std::string one_of_words(std::string_view words) {
  Parts items;
  for (const std::string& word : words_of(words)) items.push_back(json_text(word));
  if (is_one_of("false", words)) items.emplace_back("false");
  return object({member("enum", array(items))});
}

Parts table_of(const Section& section, std::string_view type, std::string_view prefix);

/// The ways to write a value, other than as a variable.
Parts forms_of(const Section& section, const Key& key, std::string_view type) {
  switch (key.kind) {
    case ValueKind::flag: return {R"({"type": "boolean"})"};
    case ValueKind::choice: return {};
    case ValueKind::integer: {
      Parts number = {member("type", R"("integer")")};
      if (key.least > std::numeric_limits<std::int64_t>::min())
        number.push_back(member("minimum", std::to_string(key.least)));
      if (key.most < std::numeric_limits<std::int64_t>::max())
        number.push_back(member("maximum", std::to_string(key.most)));
      return {object(number)};
    }
    case ValueKind::listen:
    case ValueKind::size: return {R"({"type": ["string", "integer"]})"};
    case ValueKind::duration:
    case ValueKind::calendar: return {R"({"type": "string", "pattern": "^-?[0-9]"})"};
    case ValueKind::list:
      return {R"({"type": ["array", "string"], "items": {"type": ["string", "number"]}})"};
    case ValueKind::table:
    case ValueKind::streams: return {R"({"type": "object"})"};
    case ValueKind::test_steps:
      return {object({R"("type": "array")", member("items", object(table_of(test_step_section(), "", "")))})};
    case ValueKind::group: {
      const std::string prefix = fmt::format("{}.", key.name);
      const bool short_form = std::any_of(section.keys.begin(), section.keys.end(), [&](const Key& part) {
        return part.shorthand && part.name.starts_with(prefix);
      });
      return {object(table_of(section, type, prefix)),
              short_form ? R"({"type": ["boolean", "string", "integer"]})" : R"({"type": "boolean"})"};
    }
    case ValueKind::text:
    case ValueKind::path:
    case ValueKind::address: break;
  }
  return {R"({"type": "string"})"};
}

std::string schema_of(const Section& section, const Key& key, std::string_view type) {
  Parts forms = forms_of(section, key, type);
  if (!key.choices.empty()) forms.push_back(one_of_words(key.choices));
  forms.emplace_back(R"({"$ref": "#/definitions/variable"})");
  Parts members = {member("description", json_text(key.doc))};
  if (!key.fallback.empty()) {
    const bool bare = key.kind == ValueKind::flag || key.kind == ValueKind::integer;
    members.push_back(member("default", bare ? std::string(key.fallback) : json_text(key.fallback)));
  }
  members.push_back(member("anyOf", array(forms)));
  return object(members);
}

/// The keys of one type of step, or of one group within it. With no type, all are allowed.
Parts table_of(const Section& section, std::string_view type, std::string_view prefix) {
  Parts names;
  Parts properties;
  Parts required;
  for (const Key& key : section.keys) {
    if (!key.name.starts_with(prefix) || key.name.find('.', prefix.size()) != key.name.npos) continue;
    const bool applies = key.types.empty() || is_one_of(type, key.types);
    const std::string name(key.name.substr(prefix.size()));
    if ((!applies && !type.empty()) || std::find(names.begin(), names.end(), name) != names.end()) continue;
    names.push_back(name);
    properties.push_back(member(name, schema_of(section, key, type)));
    if (applies && !key.required.empty()) required.push_back(json_text(name));
  }
  Parts table = {R"("type": "object")", R"("additionalProperties": false)",
                 member("properties", object(properties))};
  if (!required.empty()) table.push_back(member("required", array(required)));
  return table;
}

std::string step_schema(const Section& section) {
  Parts table = table_of(section, "", "");
  Parts by_type;
  for (const Key& key : section.keys) {
    if (key.name != "type") continue;
    for (const std::string& type : words_of(key.choices)) {
      const std::string is_type =
          fmt::format(R"({{"required": ["type"], "properties": {{"type": {{"const": "{}"}}}}}})", type);
      by_type.push_back(object({member("if", is_type), member("then", object(table_of(section, type, "")))}));
    }
  }
  if (!by_type.empty()) table.push_back(member("allOf", array(by_type)));
  return object({member("description", json_text(section.doc)), R"("type": "object")",
                 member("additionalProperties", object(table))});
}

}  // namespace

std::string json_schema() {
  Parts tables = {member("job", object(table_of(job_section(), "", "")))};
  for (const Section& section : step_sections()) tables.push_back(member(section.name, step_schema(section)));
  tables.push_back(member(
      "nodes",
      R"({"description": "Other machines, as host:port.", "type": "object", "additionalProperties": {"type": "string"}})"));
  tables.push_back(
      member("test", object({member("description", json_text(test_section().doc)), R"("type": "array")",
                             member("items", object(table_of(test_section(), "", "")))})));
  return object({R"("$schema": "http://json-schema.org/draft-07/schema#")", R"("title": "weir job")",
                 R"("type": "object")", R"("additionalProperties": false)",
                 member("properties", object(tables)),
                 R"("definitions": {"variable": {"type": "string", "pattern": "\\$\\{"}})"}) +
         "\n";
}

}  // namespace weir
