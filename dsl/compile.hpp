// Job file to checked Plan. Reads no input and touches no output.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "dsl/plan.hpp"

namespace weir {

struct Diagnostic {
  /// Both count from 1; 0 when the fault has no place in the file.
  int line = 0;
  int column = 0;
  int length = 1;
  std::string message;
  std::string hint;
};

/// Either a plan, or every error of the file.
struct Compiled {
  PlanPtr plan;
  std::vector<Diagnostic> errors;
  /// The errors as a compiler prints them: place, message, the line, a caret and a likely fix.
  std::string report;
};

Compiled compile(const JobText& text, std::shared_ptr<const Extensions> extensions = nullptr);

/// Reads `text.path` into `text.toml` first.
Compiled compile_file(JobText text, std::shared_ptr<const Extensions> extensions = nullptr);

}  // namespace weir
