#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <map>

#include "dsl/steps/whole_job.hpp"

namespace weir {
namespace {

namespace fs = std::filesystem;

/// With links followed, as far as the path exists.
fs::path resolved(const fs::path& path) {
  std::error_code failed;
  fs::path real = fs::weakly_canonical(path, failed);
  if (failed) real = path.lexically_normal();
  return real.has_filename() ? real : real.parent_path();
}

/// A device or pipe, such as /dev/null, can be shared and holds nothing to lose.
bool special(const fs::path& path) {
  std::error_code ignored;
  return fs::is_other(path, ignored) || path.native().starts_with("/dev/std");
}

struct Input {
  const Declaration* source;
  fs::path written;
  fs::path real;

  /// Part by part, since a folder above the pattern may be called "Q1 [old]".
  bool includes(const fs::path& path) const {
    auto matches = [](const fs::path& pattern, const fs::path& name) {
      return pattern == name || fnmatch(pattern.c_str(), name.c_str(), FNM_PERIOD) == 0;
    };
    return std::equal(written.begin(), written.end(), path.begin(), path.end(), matches) ||
           std::equal(real.begin(), real.end(), path.begin(), path.end(), matches);
  }
};

class Files {
 public:
  void add_input(const Declaration& source) {
    const fs::path path = source.settings.text("path");
    Input input{&source, path.lexically_normal(), resolved(path)};
    if (path.native().find_first_of("*?[") != std::string::npos) globs_.push_back(input);
    plain_.emplace(input.real, input);
  }

  void check_output(Declaration& sink, const Plan& plan) {
    const fs::path path = sink.settings.text("path");
    if (special(path)) return;
    const fs::path real = resolved(path);
    if (const Declaration* source = reader_of(path.lexically_normal(), real, sink.settings.flag("roll"))) {
      sink.error("path", fmt::format("this would write over the input of source '{}'", source->name),
                 "write to a path that no source reads or matches");
    } else if (auto [other, fresh] = outputs_.emplace(real, &sink); !fresh) {
      sink.error("path", fmt::format("sink '{}' writes to the same file", other->second->name),
                 "give each sink its own path, or list both inputs in one sink");
    } else if (real == resolved(plan.text.path)) {
      sink.error("path", "this would write over the job file", "choose another path");
    }
  }

 private:
  const Declaration* reader_of(const fs::path& path, const fs::path& real, bool folder_of_parts) const {
    if (auto found = plain_.find(real); found != plain_.end()) return found->second.source;
    for (const Input& glob : globs_) {
      if (folder_of_parts ? glob.real.parent_path() == real : glob.includes(path) || glob.includes(real))
        return glob.source;
    }
    std::error_code ignored;
    if (fs::hard_link_count(real, ignored) > 1 && !ignored) {
      for (const auto& entry : plain_) {
        if (fs::equivalent(entry.first, real, ignored)) return entry.second.source;
      }
    }
    return nullptr;
  }

  std::map<fs::path, Input> plain_;
  std::vector<Input> globs_;
  std::map<fs::path, const Declaration*> outputs_;
};

}  // namespace

void check_clashes(std::span<Declaration> steps, const Plan& plan) {
  Files files;
  std::map<std::string, const Declaration*> listeners;
  const Declaration* stdin_reader = nullptr;
  for (Declaration& step : steps) {
    if (step.kind != "source") continue;
    if (step.settings.has("path")) files.add_input(step);
    if (step.settings.text("type") == "stdin") {
      if (stdin_reader) {
        step.error("type", fmt::format("source '{}' already reads standard input", stdin_reader->name),
                   "keep one source; any number of steps may read it");
      }
      if (!stdin_reader) stdin_reader = &step;
    }
    const std::string address = step.settings.text("listen");
    if (address.empty() || address.ends_with(":0") || step.given("nodes")) continue;
    if (auto [other, fresh] = listeners.emplace(address, &step); !fresh) {
      step.error("listen", fmt::format("source '{}' already listens on {}", other->second->name, address),
                 "choose another port");
    }
  }
  for (Declaration& step : steps) {
    if (step.kind == "sink" && step.settings.has("path")) files.check_output(step, plan);
  }
}

}  // namespace weir
