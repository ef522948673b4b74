#include "dsl/expr/bind.hpp"

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include "dsl/expr/binder.hpp"
#include "dsl/expr/literals.hpp"
#include "dsl/expr/parser.hpp"
#include "dsl/expr/typing.hpp"
#include "dsl/limits.hpp"

namespace weir {
namespace {

struct NamedSyntax {
  SyntaxPtr syntax;
  std::string name;
  TextSpan name_span;
};

std::string default_name(const Syntax& syntax) {
  if (syntax.kind == Syntax::Kind::name) {
    return syntax.qualifier.empty() ? syntax.name : syntax.qualifier + "." + syntax.name;
  }
  std::string name;
  for (const char c : syntax.text) {
    const auto byte = static_cast<unsigned char>(c);
    if (absl::ascii_isalnum(byte) || byte >= 0x80) {
      name += absl::ascii_tolower(byte);
    } else if (!name.empty() && !name.ends_with('_')) {
      name += '_';
    }
  }
  if (name.ends_with('_')) name.pop_back();
  return name.empty() ? "value" : name;
}

NamedSyntax parse_named(std::string_view text) {
  Tokens tokens(text);
  const SyntaxPtr syntax = parse_expression(tokens, Dialect::weir);
  NamedSyntax named{syntax, default_name(*syntax), syntax->span};
  if (tokens.accept("as")) {
    const Token& alias = tokens.expect_name("a name");
    named.name = alias.text;
    named.name_span = alias.span;
  }
  tokens.expect_end();
  return named;
}

SyntaxPtr parse_whole(std::string_view text) {
  Tokens tokens(text);
  SyntaxPtr syntax = parse_expression(tokens, Dialect::weir);
  tokens.expect_end();
  return syntax;
}

}  // namespace

Scope::Scope(const Schema& input, const Extensions* extensions) : input_(input), extensions_(extensions) {
  auto columns = std::make_shared<std::map<std::string_view, std::size_t>>();
  for (std::size_t i = 0; i < input.fields.size(); ++i) {
    if (input.fields[i].type.kind != TypeKind::rest) columns->emplace(input.fields[i].name, i);
  }
  columns_ = std::move(columns);
}

std::optional<std::size_t> Scope::find(std::string_view column) const {
  const auto found = columns_->find(column);
  return found == columns_->end() ? std::nullopt : std::optional(found->second);
}

void FieldList::add(Field field, TextSpan place) {
  if (fields_.size() == limits::columns) throw too_many_columns(place);
  if (!names_.insert(field.name).second) {
    throw ExprError(place, fmt::format("two columns are named '{}'", field.name),
                    "remove one, or rename it with AS");
  }
  fields_.push_back(std::move(field));
}

ExprError too_many_columns(TextSpan place) {
  return {place, fmt::format("a stream may have at most {} columns", limits::columns)};
}

NamedExpr bind_named(std::string_view text, const Scope& scope) {
  NamedSyntax named = parse_named(text);
  return {Binder{scope}.bind(*named.syntax), std::move(named.name)};
}

ExprPtr bind_condition(std::string_view text, const Scope& scope) {
  return Binder{scope}.bind_condition(*parse_whole(text));
}

TopStep::SortKey bind_sort_key(std::string_view text, const Scope& scope) {
  Tokens tokens(text);
  const SyntaxPtr syntax = parse_expression(tokens, Dialect::weir);
  const bool descending = !tokens.accept("asc") && tokens.accept("desc");
  if (tokens.at("nulls")) {
    throw ExprError(tokens.peek().span, "NULL always sorts lowest",
                    fmt::format("to change that, sort by \"{} IS NULL\" first", syntax->text));
  }
  if (tokens.peek().is_name()) tokens.fail_expecting("ASC or DESC");
  tokens.expect_end();
  return {Binder{scope}.bind(*syntax), descending};
}

ExprPtr column_expr(const Schema& schema, std::size_t index) {
  const Field& field = schema.fields[index];
  return make_reference(index, field.type, field.name,
                        fmt::format("{}\"{}\":{}", field.name.size(), field.name, to_string(field.type)));
}

Type parse_type(std::string_view text) {
  Tokens tokens(text);
  const TypeName name = parse_type_name(tokens);
  if (name.type.kind == TypeKind::decimal && text.find('(') == std::string_view::npos) {
    throw ExprError(tokens.span_from(0), "a decimal needs its precision and scale",
                    "write decimal(10,2), say");
  }
  tokens.expect_end();
  return name.type;
}

struct WindowBinder::State {
  State(WindowStep& window, const Scope& scope) : step(window), binder(window, Binder{scope}) {}

  void add_output(const std::string& name, TextSpan place, const ExprPtr& value) {
    list.add({name, value->type}, place);
    step.outputs.push_back(value);
    binder.define(name, value);
  }

  WindowStep& step;
  ResultBinder binder;
  std::vector<Field> fields;
  FieldList list{fields};
};

WindowBinder::WindowBinder(WindowStep& step, const Scope& scope)
    : state_(std::make_unique<State>(step, scope)) {
  if (step.kind == WindowKind::global) return;
  state_->add_output("window_start", {}, ResultBinder::window_start());
  state_->add_output("window_end", {}, ResultBinder::window_end());
}

WindowBinder::~WindowBinder() = default;

void WindowBinder::add_key(std::string_view text) {
  const NamedSyntax named = parse_named(text);
  state_->add_output(named.name, named.name_span, state_->binder.add_key(named.syntax));
}

void WindowBinder::add_aggregate(std::string_view text) {
  const NamedSyntax named = parse_named(text);
  state_->add_output(named.name, named.name_span, state_->binder.result().bind(*named.syntax));
}

ExprPtr WindowBinder::bind_condition(std::string_view text) {
  return state_->binder.result().bind_condition(*parse_whole(text));
}

const std::vector<Field>& WindowBinder::fields() const { return state_->fields; }

}  // namespace weir
