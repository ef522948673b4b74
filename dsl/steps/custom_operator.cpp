// [operator.NAME]: a step that runs a function of the host application's.
#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include <algorithm>

#include "dsl/steps/step_check.hpp"
#include "dsl/suggest.hpp"

namespace weir {
namespace {

const OperatorFunction* find_operator(StepCheck& check, const std::string& type) {
  std::vector<std::string> known;
  if (check.plan.extensions) {
    for (const auto& [name, function] : check.plan.extensions->operators) {
      if (name == type) return &function;
      known.push_back(name);
    }
  }
  if (check.keys.settings.has("type")) {
    check.keys.error("type", fmt::format("no operator is registered as '{}'", type),
                     known.empty() ? "operators are written in C++, by an application that embeds weir"
                                   : did_you_mean(type, known));
  }
  return nullptr;
}

}  // namespace

void check_operator(StepCheck& check) {
  Step& step = check.step;
  auto& spec = step.spec.emplace<OperatorStep>();
  spec.type = absl::AsciiStrToLower(check.keys.settings.text("type"));
  spec.function = find_operator(check, spec.type);
  check.each_expression(
      "key", [&](std::string_view text) { spec.keys.push_back(bind_named(text, check.scope).expr); });
  check.refuse_updates("a registered operator", "it has no way to take a row back");
  bool input_known = check.facts.known && check.facts.spoiled.empty();
  check.facts = {.known = spec.function != nullptr};
  if (spec.function == nullptr) return;
  step.output = {spec.function->output, step.input.has_event_time};
  for (const Field& wanted : spec.function->input) {
    auto found = std::find(step.input.fields.begin(), step.input.fields.end(), wanted);
    if (found != step.input.fields.end()) {
      spec.arguments.push_back(column_expr(step.input, found - step.input.fields.begin()));
    } else if (input_known) {
      check.keys.error("input",
                       fmt::format("'{}' reads a column '{} {}', which this input lacks", spec.type,
                                   wanted.name, to_string(wanted.type)),
                       "a [select.NAME] step can rename and cast columns");
    }
  }
}

}  // namespace weir
