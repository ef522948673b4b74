#include "dsl/sql/query.hpp"

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "dsl/expr/parser.hpp"
#include "dsl/limits.hpp"
#include "dsl/words.hpp"

namespace weir::sql {
namespace {

struct Unsupported {
  std::string_view words;
  std::string_view name;
  std::string_view hint;
};

constexpr Unsupported unsupported[] = {
    {"join inner left right full cross natural ,", "JOIN",
     "a query reads one stream, or several through UNION ALL"},
    {"order", "ORDER BY", "window results come in window_end order; rank within a window with ROW_NUMBER()"},
    {"limit fetch offset", "LIMIT", "keep the first rows of each window with ROW_NUMBER()"},
    {"intersect", "INTERSECT"},
    {"except", "EXCEPT"},
    {"window", "the WINDOW clause"},
    {"match_recognize", "MATCH_RECOGNIZE"},
    {"for", "FOR SYSTEM_TIME"},
    {"lateral", "LATERAL"},
    {"unnest", "UNNEST"},
    {"values", "VALUES", "read a stream of the job"},
    {"insert", "INSERT", "keep only the SELECT, and read this step in a [sink.NAME]"},
    {"create", "CREATE", "a table is a [source.NAME] or a [sink.NAME], and a view is another [sql.NAME]"},
    {"set", "SET", "settings go under [job]"},
    {"rollup", "ROLLUP", "write each grouping as a query, and join them with UNION ALL"},
    {"cube", "CUBE", "write each grouping as a query, and join them with UNION ALL"},
    {"grouping", "GROUPING SETS", "write each grouping as a query, and join them with UNION ALL"},
    {"recursive", "WITH RECURSIVE"},
};

/// The names of a window function's parameters after DATA and TIMECOL.
std::vector<std::string_view> lengths_of(WindowKind kind) {
  switch (kind) {
    case WindowKind::hop: return {"slide", "size", "offset"};
    case WindowKind::cumulate: return {"step", "size", "offset"};
    case WindowKind::session: return {"gap"};
    default: return {"size", "offset"};
  }
}

void check_depth(int depth, TextSpan place) {
  if (depth <= limits::expression_depth) return;
  throw ExprError(place, fmt::format("subqueries nest more than {} deep", limits::expression_depth));
}

QueryPtr query_of(std::vector<Select> branches) {
  auto query = std::make_shared<Query>();
  for (const Select& select : branches) {
    int depth = 0;
    const From* from = &select.from;
    for (; from->windowed; from = from->windowed.get()) ++depth;
    if (from->query) {
      depth += 1 + from->query->depth;
      query->streams.insert(from->query->streams.begin(), from->query->streams.end());
    } else {
      query->streams.emplace(from->stream, from->span);
    }
    check_depth(depth, select.span);
    query->depth = std::max(query->depth, depth);
  }
  query->branches = std::move(branches);
  return query;
}

Select select_all(QueryPtr query, TextSpan span) {
  return {.items = {Item{.span = span}}, .from = {.query = std::move(query), .span = span}, .span = span};
}

class Parser {
 public:
  explicit Parser(std::string_view text) : tokens_(text) {}

  QueryPtr statement() {
    QueryPtr whole = query();
    if (tokens_.accept(";") && tokens_.peek().kind != Token::Kind::end) {
      throw ExprError(tokens_.peek().span, "a sql step holds one query",
                      "put the next in another [sql.NAME]");
    }
    if (tokens_.peek().kind != Token::Kind::end) tokens_.fail_expecting("the end of the query");
    return whole;
  }

 private:
  std::size_t here() const { return tokens_.peek().span.offset; }
  SyntaxPtr expression() { return parse_expression(tokens_, Dialect::flink); }

  void refuse_unsupported() const {
    for (const Unsupported& form : unsupported) {
      if (!is_one_of(tokens_.peek().key, form.words)) continue;
      throw ExprError(tokens_.peek().span, fmt::format("{} is not supported", form.name),
                      std::string(form.hint));
    }
  }

  void refuse_unsupported(std::string_view words) const {
    if (is_one_of(tokens_.peek().key, words)) refuse_unsupported();
  }

  QueryPtr query() {
    check_depth(depth_++, tokens_.peek().span);
    const std::size_t outer_names = names_.size();
    if (tokens_.accept("with")) with_list();
    std::vector<Select> branches{branch()};
    while (tokens_.at("union")) {
      const TextSpan place = tokens_.next().span;
      if (!tokens_.accept("all")) {
        throw ExprError(place, "UNION without ALL is not supported",
                        "write UNION ALL, and SELECT DISTINCT over it");
      }
      branches.push_back(branch());
    }
    refuse_unsupported();
    names_.resize(outer_names);
    --depth_;
    return query_of(std::move(branches));
  }

  QueryPtr bracketed_query() {
    tokens_.expect("(");
    QueryPtr inner = query();
    tokens_.expect(")");
    return inner;
  }

  void with_list() {
    refuse_unsupported("recursive");
    do {
      const std::string name = tokens_.expect_name("a name").text;
      refuse_column_list();
      tokens_.expect("as");
      names_.emplace_back(name, bracketed_query());
    } while (tokens_.accept(","));
  }

  void refuse_column_list() const {
    if (!tokens_.at("(")) return;
    throw ExprError(tokens_.peek().span, "a list of column names is not supported here",
                    "name them with AS in the SELECT");
  }

  Select branch() {
    const TextSpan start = tokens_.peek().span;
    if (tokens_.at("(")) return select_all(bracketed_query(), start);
    refuse_unsupported();
    tokens_.expect("select");
    Select select{.distinct = tokens_.accept("distinct"), .span = start};
    if (!select.distinct) tokens_.accept("all");
    do {
      select.items.push_back(item());
    } while (tokens_.accept(","));
    tokens_.expect("from");
    select.from = from();
    if (tokens_.at(",")) refuse_unsupported();
    if (tokens_.accept("where")) select.where = expression();
    if (tokens_.accept("group", "by")) select.group_by = group_list();
    if (tokens_.accept("having")) select.having = expression();
    return tokens_.accept("qualify") ? qualified(std::move(select)) : select;
  }

  std::vector<SyntaxPtr> group_list() {
    std::vector<SyntaxPtr> keys;
    do {
      if (tokens_.at("(", 1) || tokens_.at("sets", 1)) refuse_unsupported("rollup cube grouping");
      if (tokens_.at("(") && tokens_.peek(1).is_name() && tokens_.at(",", 2)) {
        const std::vector<SyntaxPtr> group = bracketed_list();
        keys.insert(keys.end(), group.begin(), group.end());
      } else if (!tokens_.accept("(", ")")) {
        keys.push_back(expression());
      }
    } while (tokens_.accept(","));
    return keys;
  }

  std::vector<SyntaxPtr> list() {
    std::vector<SyntaxPtr> values{expression()};
    while (tokens_.accept(",")) values.push_back(expression());
    return values;
  }

  std::vector<SyntaxPtr> bracketed_list() {
    tokens_.expect("(");
    std::vector<SyntaxPtr> values = list();
    tokens_.expect(")");
    return values;
  }

  /// QUALIFY is the WHERE of a query around this one.
  Select qualified(Select select) {
    SyntaxPtr condition;
    if (at_row_number()) {
      const std::size_t start = here();
      Item rank{.row_number = row_number(),
                .name = "row_number()",
                .span = tokens_.span_from(start),
                .hidden = true};
      if (!is_one_of(tokens_.peek().key, "= <= <")) tokens_.fail_expecting("=, <= or <");
      auto test = std::make_shared<Syntax>(Syntax{.kind = Syntax::Kind::call, .name = tokens_.next().key});
      test->arguments = {name_syntax(rank.name, rank.span), expression()};
      test->span = tokens_.span_from(start);
      test->text = tokens_.excerpt(test->span);
      condition = test;
      select.items.push_back(std::move(rank));
    } else {
      condition = expression();
    }
    const TextSpan span = select.span;
    const bool distinct = std::exchange(select.distinct, false);
    Select outer = select_all(query_of({std::move(select)}), span);
    outer.where = condition;
    outer.distinct = distinct;
    return outer;
  }

  std::string alias() {
    if (tokens_.accept("as")) return tokens_.expect_name("a name").text;
    return tokens_.peek().is_name() && !ends_query_expression(tokens_.peek().key) ? tokens_.next().text : "";
  }

  Item item() {
    const std::size_t start = here();
    Item item;
    if (tokens_.peek().is_name() && tokens_.at(".", 1) && tokens_.at("*", 2)) {
      item.name = tokens_.next().text;
      tokens_.next();
    }
    if (tokens_.accept("*")) {
      item.span = tokens_.span_from(start);
      return item;
    }
    if (at_row_number()) {
      item.row_number = row_number();
    } else {
      item.value = expression();
    }
    item.span = tokens_.span_from(start);
    item.name = alias();
    return item;
  }

  bool at_row_number() const { return tokens_.at("row_number") && tokens_.at("(", 1); }

  RowNumber row_number() {
    for (const std::string_view word : {"row_number", "(", ")", "over", "("}) tokens_.expect(word);
    RowNumber number;
    if (tokens_.accept("partition", "by")) number.partition = list();
    if (!tokens_.accept("order", "by")) tokens_.fail_expecting("ORDER BY");
    do {
      RowNumber::SortKey key{expression()};
      key.descending = !tokens_.accept("asc") && tokens_.accept("desc");
      if (tokens_.accept("nulls", "first")) key.nulls_highest = key.descending;
      if (tokens_.accept("nulls", "last")) key.nulls_highest = !key.descending;
      number.order.push_back(std::move(key));
    } while (tokens_.accept(","));
    tokens_.expect(")");
    return number;
  }

  From from() {
    From source;
    if (tokens_.accept("table", "(")) {
      source = window_function();
      tokens_.expect(")");
    } else {
      if (!tokens_.at(".", 1)) refuse_unsupported("lateral unnest values");
      source = tokens_.peek().is_name() && tokens_.at("(", 1) ? window_function() : table();
    }
    if (std::string name = alias(); !name.empty()) {
      source.alias = std::move(name);
      refuse_column_list();
    }
    return source;
  }

  From table() {
    const TextSpan start = tokens_.peek().span;
    if (tokens_.at("(")) return {.query = bracketed_query(), .span = start};
    std::string name = tokens_.expect_name("the name of a stream").text;
    while (tokens_.accept(".")) name += "." + tokens_.expect_name("a name").text;
    From source{.alias = name, .span = tokens_.span_from(start.offset)};
    const auto named =
        std::find_if(names_.rbegin(), names_.rend(), [&](const auto& entry) { return entry.first == name; });
    if (named == names_.rend()) {
      source.stream = name;
    } else {
      source.query = named->second;
    }
    return source;
  }

  From window_data(WindowCall& call) {
    if (!tokens_.at("(")) tokens_.expect("table");
    const bool bracketed_name = tokens_.at("(") && tokens_.at(")", 2);
    if (bracketed_name) tokens_.next();
    From data = table();
    if (bracketed_name) tokens_.next();
    if (!tokens_.at("partition")) return data;
    if (call.kind != WindowKind::session)
      throw ExprError(tokens_.peek().span, "only SESSION takes PARTITION BY");
    tokens_.next();
    tokens_.expect("by");
    call.partition = tokens_.at("(") ? bracketed_list() : std::vector{expression()};
    while (!tokens_.at("descriptor", 1) && !tokens_.at("=>", 2) && tokens_.accept(","))
      call.partition.push_back(expression());
    return data;
  }

  From window_function() {
    const Token& function = tokens_.expect_name("TUMBLE, HOP, CUMULATE or SESSION");
    const auto kind = window_kind(function.key);
    if (!kind) {
      throw ExprError(function.span, fmt::format("the table function {} is not supported", function.text),
                      "TUMBLE, HOP, CUMULATE and SESSION are");
    }
    std::vector<std::string_view> parameters = lengths_of(*kind);
    WindowCall call{
        .kind = *kind, .lengths = std::vector<SyntaxPtr>(parameters.size()), .span = function.span};
    parameters.insert(parameters.begin(), {"data", "timecol"});
    std::vector<bool> given(parameters.size());
    From source{.span = function.span};
    tokens_.expect("(");
    std::size_t position = 0;
    do {
      const std::size_t index = parameter(parameters, position++, given);
      if (index == 0) {
        source.windowed = std::make_shared<From>(window_data(call));
      } else if (index == 1) {
        tokens_.expect("descriptor");
        tokens_.expect("(");
        call.time = expression();
        tokens_.expect(")");
      } else {
        call.lengths[index - 2] = expression();
      }
    } while (tokens_.accept(","));
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      if (given[i] || parameters[i] == "offset") continue;
      tokens_.fail_expecting("the argument " + absl::AsciiStrToUpper(std::string(parameters[i])));
    }
    tokens_.expect(")");
    std::erase(call.lengths, nullptr);
    source.window = std::move(call);
    return source;
  }

  /// Which parameter the next argument is for, by its name or else its position.
  std::size_t parameter(const std::vector<std::string_view>& parameters, std::size_t index,
                        std::vector<bool>& given) {
    const TextSpan place = tokens_.peek().span;
    if (tokens_.at("=>", 1)) {
      const std::string name = absl::AsciiStrToLower(tokens_.next().text);
      tokens_.next();
      index = static_cast<std::size_t>(std::find(parameters.begin(), parameters.end(), name) -
                                       parameters.begin());
    }
    if (index >= parameters.size() || given[index]) {
      std::string hint = "it takes";
      for (const std::string_view name : parameters) hint += " " + absl::AsciiStrToUpper(std::string(name));
      throw ExprError(place, "the window function has no place for this argument", hint);
    }
    given[index] = true;
    return index;
  }

  Tokens tokens_;
  /// From the WITH clauses in force, innermost last.
  std::vector<std::pair<std::string, QueryPtr>> names_;
  int depth_ = 0;
};

}  // namespace

QueryPtr parse_query(std::string_view text) {
  if (text.size() > limits::query_bytes) {
    throw ExprError({}, fmt::format("a query may have at most {} bytes", limits::query_bytes),
                    "split it into several [sql.NAME] steps");
  }
  return Parser(text).statement();
}

std::optional<WindowKind> window_kind(std::string_view function) {
  if (function == "tumble") return WindowKind::tumble;
  if (function == "hop") return WindowKind::hop;
  if (function == "cumulate") return WindowKind::cumulate;
  return function == "session" ? std::optional(WindowKind::session) : std::nullopt;
}

SyntaxPtr name_syntax(const std::string& name, TextSpan place) {
  return std::make_shared<Syntax>(
      Syntax{.kind = Syntax::Kind::name, .name = name, .span = place, .text = name});
}

}  // namespace weir::sql
