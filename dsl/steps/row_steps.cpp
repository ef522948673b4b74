// Select, dedup and top: the steps that pass rows on.
#include <fmt/core.h>

#include <algorithm>

#include "dsl/steps/step_check.hpp"

namespace weir {
namespace {

constexpr std::string_view window_bounds[] = {"window_start", "window_end"};

void bind_keys(StepCheck& check, std::vector<ExprPtr>& keys) {
  check.each_expression("key",
                        [&](std::string_view text) { keys.push_back(bind_named(text, check.scope).expr); });
}

}  // namespace

void check_select(StepCheck& check) {
  const Schema& input = check.step.input;
  auto& select = check.step.spec.emplace<SelectStep>();
  check.each_expression("where",
                        [&](std::string_view text) { select.where = bind_condition(text, check.scope); });

  FieldList fields(check.step.output.fields);
  auto add = [&](NamedExpr column, TextSpan place) {
    fields.add({std::move(column.name), column.expr->type}, place);
    select.columns.push_back(std::move(column.expr));
  };
  const bool has_rest = !input.fields.empty() && input.fields.back().type.kind == TypeKind::rest;
  auto add_all = [&] {
    check.facts.whole_rows = true;
    for (std::size_t i = 0; i + has_rest < input.fields.size(); ++i)
      add({column_expr(input, i), input.fields[i].name}, {});
  };
  if (!check.keys.given("columns")) add_all();
  if (check.keys.settings.has("columns") && check.keys.texts("columns").empty()) {
    check.keys.error("columns", "'columns' is empty", "leave the key out to keep every column");
    check.facts.known = false;
  }
  check.each_column("columns", [&](std::string_view text) {
    if (text == "*") return add_all();
    NamedExpr column = bind_named(text, check.scope);
    // An updating stream shows its _op whether or not it is selected.
    if (column.name != "_op" || column.expr->function != "_op") add(std::move(column), {0, text.size()});
  });
  if (has_rest && check.facts.whole_rows) {
    check.step.output.fields.push_back(input.fields.back());
    select.columns.push_back(column_expr(input, input.fields.size() - 1));
  }
  settle_select(check);
}

void settle_select(StepCheck& check) {
  Step& step = check.step;
  step.output.has_event_time = step.input.has_event_time;
  step.output.updating = step.input.updating;
  const Scope outputs(step.output);
  for (std::string_view bound : window_bounds) {
    auto output = outputs.find(bound);
    const Expr* expr = output ? step.as<SelectStep>()->columns[*output].get() : nullptr;
    if (!expr || expr->kind != Expr::Kind::column || step.input.fields[expr->column].name != bound)
      check.facts.windowed = false;
  }
}

void check_dedup(StepCheck& check) {
  const Settings& settings = check.keys.settings;
  auto& dedup = check.step.spec.emplace<DedupStep>();
  bind_keys(check, dedup.keys);
  if (settings.text("keep") == "last") dedup.keep = DedupStep::Keep::last;
  if (settings.text("order") == "event_time") dedup.order = DedupStep::Order::event_time;
  if (settings.text("emit") == "changes") dedup.emit = DedupStep::Emit::changes;
  dedup.ttl = check.duration("ttl");
  settle_dedup(check);
}

void settle_dedup(StepCheck& check) {
  Step& step = check.step;
  const DedupStep& dedup = *step.as<DedupStep>();
  step.output = step.input;
  step.output.updating = dedup.emit == DedupStep::Emit::changes;
  check.facts.whole_rows = true;
  check.refuse_updates("a dedup step",
                       "if the kept row were taken back, the duplicates to replace it would be gone");
  if (dedup.order == DedupStep::Order::event_time) {
    check.need_event_time("order", R"(order = "event_time")", R"(use order = "arrival")");
  }
  const bool waits_for_end = dedup.keep == DedupStep::Keep::last && !step.output.updating && !dedup.ttl;
  if (step.live && waits_for_end && !check.keys.faulty("ttl") && !check.keys.faulty("emit")) {
    check.keys.error("keep", R"(keep = "last" would never emit, since its live input never ends)",
                     R"(add ttl = "1h" to emit when it runs out, or emit = "changes")");
  }
}

void check_top(StepCheck& check) {
  auto& top = check.step.spec.emplace<TopStep>();
  for (std::string_view bound : window_bounds) {
    if (auto column = check.scope.find(bound)) top.keys.push_back(column_expr(check.step.input, *column));
  }
  bind_keys(check, top.keys);
  check.each_expression("by",
                        [&](std::string_view text) { top.by.push_back(bind_sort_key(text, check.scope)); });
  top.count = check.keys.settings.number("count");
  check.step.output.fields = check.step.input.fields;
  check.step.output.fields.push_back({"rank", Type::integer()});
  if (check.scope.find("rank")) {
    check.keys.error("input", "two columns are named 'rank': the input has one, and a top step adds its own",
                     "rename the input's with AS");
  }
  settle_top(check);
}

void settle_top(StepCheck& check) {
  Step& step = check.step;
  step.output.has_event_time = true;
  step.output.updating = step.input.updating;
  if (check.facts.known && check.facts.spoiled.empty() && !check.facts.windowed) {
    check.keys.error("input", "a top step ranks the results of a window, and this input is not one",
                     "read a tumble, hop, cumulate or session step, with its window_start and window_end");
  }
}

}  // namespace weir
