#include "dsl/job_file.hpp"

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include <algorithm>

#include "dsl/limits.hpp"
#include "dsl/suggest.hpp"
#include "dsl/test_tables.hpp"
#include "dsl/words.hpp"

namespace weir {
namespace {

constexpr std::pair<std::string_view, std::string_view> synonyms[] = {
    {"input", "source"},     {"output", "sink"},     {"filter", "select"},    {"map", "select"},
    {"transform", "select"}, {"distinct", "dedup"},  {"aggregate", "window"}, {"tumble", "window"},
    {"hop", "window"},       {"cumulate", "window"}, {"session", "window"},   {"settings", "job"},
    {"config", "job"},
};

class JobReader {
 public:
  explicit JobReader(const KeyReading& reading)
      : reading_(reading),
        diagnostics_(reading.diagnostics),
        file_{read_keys(job_section(), Node{}, reading)} {}

  JobFile read(const Node& document) {
    for (const Node& table : document.children) read_top_level(table);
    std::stable_sort(file_.steps.begin(), file_.steps.end(), [](const Declaration& a, const Declaration& b) {
      return a.place.offset < b.place.offset;
    });
    drop_repeated_names();
    return std::move(file_);
  }

 private:
  void read_top_level(const Node& table) {
    const std::string kind = kind_of(table);
    if (kind.empty()) return;
    if (kind == "test") {
      read_tests(table, reading_);
      return;
    }
    if (table.kind != Node::Kind::table) {
      const bool named = kind != "job" && kind != "nodes";
      diagnostics_.error(table.key.place,
                         fmt::format("'{}' must be a table, not {}", kind, table.description()),
                         fmt::format("start it with [{}{}]", kind, named ? ".NAME" : ""));
      file_.incomplete = true;
    } else if (kind == "job") {
      file_.job = read_keys(job_section(), table, reading_);
    } else if (kind == "nodes") {
      read_nodes(table);
    }
    for (const Section& section : step_sections()) {
      if (section.name == kind && table.kind == Node::Kind::table) read_steps(section, table);
    }
  }

  /// A misspelt kind is reported, and then read as the one that was meant.
  std::string kind_of(const Node& table) {
    const std::string& name = table.key.value;
    std::vector<std::string> kinds = {"job"};
    for (const Section& section : step_sections()) kinds.emplace_back(section.name);
    kinds.insert(kinds.end(), {"nodes", "test"});
    if (std::find(kinds.begin(), kinds.end(), name) != kinds.end()) return name;

    if (table.scalar()) {
      const auto& keys = job_section().keys;
      auto key = std::find_if(keys.begin(), keys.end(), [&](const Key& known) { return known.name == name; });
      diagnostics_.error(
          table.key.place, fmt::format("'{}' is outside any table", name),
          key != keys.end() ? "put the line [job] above it" : "put it under a header such as [source.NAME]");
      if (key != keys.end()) file_.job.written[name].faulty = true;
      return {};
    }
    auto meant = nearest_name(name, kinds);
    for (const auto& [theirs, ours] : synonyms) {
      if (theirs == absl::AsciiStrToLower(name)) meant = ours;
    }
    diagnostics_.error(
        table.key.place, fmt::format("unknown kind of table '{}'", name),
        meant ? fmt::format("did you mean '{}'?", *meant) : "a table is one of " + either_of(kinds));
    if (!meant) file_.incomplete = true;
    return meant.value_or("");
  }

  void read_nodes(const Node& table) {
    if (table.children.size() > limits::nodes) {
      return diagnostics_.error(table.key.place,
                                fmt::format("a job may have at most {} nodes", limits::nodes));
    }
    Section section{"nodes"};
    for (const Node& node : table.children)
      section.keys.push_back({.name = node.key.value, .kind = ValueKind::address});
    const Declaration nodes = read_keys(section, table, reading_);
    for (const Node& node : table.children) file_.nodes[node.key.value] = nodes.settings.text(node.key.value);
  }

  void read_steps(const Section& section, const Node& steps) {
    auto is_table = [](const Node& step) { return step.kind == Node::Kind::table; };
    if (steps.children.empty() || !std::all_of(steps.children.begin(), steps.children.end(), is_table)) {
      diagnostics_.error(steps.key.place, fmt::format("a {} needs a name", section.name),
                         fmt::format("write the header as [{}.NAME]", section.name));
      file_.incomplete = true;
      return;
    }
    for (const Node& step : steps.children) {
      if (file_.steps.size() == limits::steps) {
        diagnostics_.error({}, fmt::format("a job may have at most {} steps", limits::steps));
        file_.incomplete = true;
        return;
      }
      check_name(step.key);
      file_.steps.push_back(read_keys(section, step, reading_));
    }
  }

  /// A name is also a folder in state_dir, and the first part of "NAME.late".
  void check_name(const Text& name) {
    auto forbidden = [](char c) { return c == '.' || c == '/' || c == '\\' || absl::ascii_iscntrl(c); };
    if (name.value.empty() || std::any_of(name.value.begin(), name.value.end(), forbidden)) {
      diagnostics_.error(name.place,
                         "a step's name can't be empty, or hold a dot, a slash or a control character");
    } else if (name.value.size() > limits::step_name_bytes) {
      diagnostics_.error(name.place,
                         fmt::format("a step's name may have at most {} bytes", limits::step_name_bytes));
    }
  }

  void drop_repeated_names() {
    std::map<std::string, std::size_t> seen;
    std::vector<Declaration> unique;
    for (Declaration& step : file_.steps) {
      auto [first, fresh] = seen.emplace(step.name, unique.size());
      if (fresh) {
        unique.push_back(std::move(step));
        continue;
      }
      const Declaration& other = unique[first->second];
      diagnostics_.error(step.place, fmt::format("two steps are named '{}'", step.name),
                         fmt::format("rename this one, or the {} on line {}", other.kind,
                                     diagnostics_.line_of(other.place)));
      file_.incomplete = true;
      file_.ambiguous.insert(step.name);
    }
    file_.steps = std::move(unique);
  }

  const KeyReading& reading_;
  Diagnostics& diagnostics_;
  JobFile file_;
};

}  // namespace

JobFile read_job(const Node& document, const KeyReading& reading) {
  return JobReader(reading).read(document);
}

}  // namespace weir
