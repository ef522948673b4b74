#include "dsl/sql/relation.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "dsl/expr/typing.hpp"
#include "dsl/limits.hpp"
#include "dsl/steps/wiring.hpp"

namespace weir::sql {

ExprPtr Relation::promise(const std::string& name, Type type, TimeRole role) {
  Field field{name, type};
  const auto taken = [&](const Field& other) { return other.name == field.name; };
  while (std::any_of(schema.fields.begin(), schema.fields.end(), taken)) field.name += '_';
  schema.fields.push_back(std::move(field));
  roles.push_back(role);
  return column_expr(schema, schema.fields.size() - 1);
}

std::vector<Column> Relation::fields() const {
  std::vector<Column> all;
  for (std::size_t i = 0; i < schema.fields.size(); ++i)
    all.push_back({schema.fields[i].name, column_expr(schema, i)});
  return all;
}

Names::Names(const Relation& relation, std::string alias, const Extensions* extensions)
    : relation_(relation),
      alias_(std::move(alias)),
      visible_{fields_of(relation.columns), false, relation.schema.updating},
      binder_{Scope(visible_, extensions), Dialect::flink,
              [this](const Syntax& syntax) { return find(syntax); }} {
  for (const Column& column : relation.columns) values_.emplace(column.name, column.value);
}

ExprPtr Names::find(const Syntax& syntax) const {
  if (syntax.kind != Syntax::Kind::name) return nullptr;
  const bool ours = syntax.qualifier.empty() || syntax.qualifier == alias_;
  auto found = ours ? values_.find(syntax.name) : values_.end();
  if (found == values_.end() && !syntax.qualifier.empty())
    found = values_.find(syntax.qualifier + "." + syntax.name);
  if (found != values_.end()) return found->second;
  if (!ours) return nullptr;
  if (syntax.name == "proctime") return make_call(syntax, "now", Type::timestamp(), {});
  const auto with_role = [&](TimeRole role) -> ExprPtr {
    const Roles& roles = relation_.roles;
    const auto index = static_cast<std::size_t>(std::find(roles.begin(), roles.end(), role) - roles.begin());
    return index < roles.size() ? column_expr(relation_.schema, index) : nullptr;
  };
  if (ExprPtr time = syntax.name == "rowtime" ? with_role(TimeRole::event_time) : nullptr) return time;
  const ExprPtr end =
      syntax.name == "rowtime" || syntax.name == "window_time" ? with_role(TimeRole::window_end) : nullptr;
  return end ? window_time(end) : nullptr;
}

Relation Builder::read(std::vector<StreamRef> streams) const {
  Relation relation;
  move_on(relation, std::move(streams));
  relation.columns = relation.fields();
  return relation;
}

void Builder::move_on(Relation& relation, std::vector<StreamRef> streams) const {
  relation.schema = schema_of(host_.plan, streams.front());
  for (const StreamRef stream : streams) relation.schema.updating |= schema_of(host_.plan, stream).updating;
  relation.roles = host_.roles.of(streams);
  relation.inputs = std::move(streams);
  relation.windows.reset();
  relation.ranking.reset();
}

StreamRef Builder::add(const Relation& input, decltype(Step::spec) spec, std::vector<Field> fields,
                       TextSpan place, std::string name) {
  if (host_.plan.steps.size() >= limits::steps) {
    throw ExprError(place, fmt::format("a job may have at most {} steps, with those that its queries become",
                                       limits::steps));
  }
  count_columns(fields.size(), place);
  Step step{.name = std::move(name),
            .spec = std::move(spec),
            .inputs = input.inputs,
            .output = {std::move(fields)}};
  if (step.name.empty()) {
    const int number = ++counts_[step.kind()];
    step.name = fmt::format("{}.{}{}", host_.name, step.kind(), number == 1 ? "" : std::to_string(number));
  }
  host_.add(std::move(step), place);
  return {host_.plan.steps.size() - 1};
}

StreamRef Builder::select(const Relation& input, const ExprPtr& where, const std::vector<Column>& columns,
                          TextSpan place, std::string name) {
  SelectStep step{where};
  for (const Column& column : columns) step.columns.push_back(column.value);
  return add(input, std::move(step), fields_of(columns), place, std::move(name));
}

void Builder::count_columns(std::size_t count, TextSpan place) {
  columns_ += count;
  if (columns_ <= limits::job_columns) return;
  throw ExprError(
      place, fmt::format("the parts of a query may have at most {} columns in all", limits::job_columns));
}

void Builder::filter(Relation& relation, const ExprPtr& where, TextSpan place) {
  if (where) move_on(relation, {select(relation, where, relation.fields(), place)});
}

std::vector<Field> fields_of(const std::vector<Column>& columns) {
  std::vector<Field> fields;
  for (const Column& column : columns) fields.push_back({column.name, column.value->type});
  return fields;
}

ExprPtr both(const ExprPtr& first, const ExprPtr& second) {
  if (!first || !second) return first ? first : second;
  return all_of({first, second});
}

ExprPtr all_of(std::vector<ExprPtr> conditions) {
  if (conditions.size() < 2) return conditions.empty() ? nullptr : conditions.front();
  Syntax at;
  for (const ExprPtr& condition : conditions) at.text += (at.text.empty() ? "" : " AND ") + condition->text;
  return make_call(at, "and", Type::boolean(), std::move(conditions));
}

std::vector<ExprPtr> conjuncts(const ExprPtr& condition) {
  if (!condition) return {};
  if (condition->function != "and") return {condition};
  std::vector<ExprPtr> all;
  for (const ExprPtr& operand : condition->arguments) {
    for (ExprPtr& part : conjuncts(operand)) all.push_back(std::move(part));
  }
  return all;
}

ExprPtr substitute(const ExprPtr& value, const std::function<ExprPtr(std::size_t)>& replacement) {
  if (value->kind == Expr::Kind::column) {
    const ExprPtr replaced = replacement(value->column);
    return replaced ? replaced : value;
  }
  std::vector<ExprPtr> arguments;
  for (const ExprPtr& argument : value->arguments) arguments.push_back(substitute(argument, replacement));
  if (arguments == value->arguments) return value;
  return make_call({.text = value->text}, value->function, value->type, std::move(arguments), value->custom);
}

}  // namespace weir::sql
