#include "dsl/sql/lower.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "dsl/expr/typing.hpp"
#include "dsl/limits.hpp"
#include "dsl/sql/grouping.hpp"
#include "dsl/sql/ranking.hpp"
#include "dsl/sql/windows.hpp"

namespace weir::sql {
namespace {

bool is_rest(const Column& column) { return column.value->type.kind == TypeKind::rest; }

/// The SELECT list with each * written out, and a unique name for every item, as Flink makes them.
std::vector<Item> named_items(const Select& select, const Relation& input) {
  std::vector<Item> items;
  for (const Item& item : select.items) {
    if (item.value || item.row_number) {
      items.push_back(item);
    } else if (!item.name.empty() && item.name != select.from.alias) {
      throw ExprError(item.span, fmt::format("unknown table '{}'", item.name));
    } else {
      for (const Column& column : input.columns) {
        if (!column.hidden)
          items.push_back({.value = name_syntax(column.name, item.span), .span = item.span});
      }
    }
    if (items.size() > limits::columns) throw too_many_columns(item.span);
  }
  std::set<std::string> taken;
  std::map<std::string, int> repeats;
  for (std::size_t i = 0; i < items.size(); ++i) {
    std::string& name = items[i].name;
    const bool is_name = items[i].value && items[i].value->kind == Syntax::Kind::name;
    if (name.empty()) name = is_name ? items[i].value->name : fmt::format("EXPR${}", i);
    for (const std::string stem = name; !taken.insert(name).second;)
      name = stem + std::to_string(repeats[stem]++);
  }
  return items;
}

class Lowering {
 public:
  explicit Lowering(const Host& host) : builder_(host) {}

  void finish(const Query& whole) {
    Relation result = settled(query(whole));
    std::stable_partition(result.columns.begin(), result.columns.end(), std::not_fn(is_rest));
    builder_.select(result, result.where, result.columns, whole.branches[0].span, builder_.host().name);
  }

 private:
  /// With nothing waiting but its filter and columns.
  Relation settled(Relation relation) {
    refuse_unlimited_ranking(relation);
    write_out_windows(relation, builder_);
    std::erase_if(relation.columns, [](const Column& column) { return column.hidden; });
    return relation;
  }

  /// A name from WITH that is read twice shares its steps.
  const Relation& query(const Query& query) {
    if (const auto found = lowered_.find(&query); found != lowered_.end()) return found->second;
    Relation relation = query.branches.size() == 1 ? select(query.branches[0]) : union_all(query.branches);
    return lowered_[&query] = std::move(relation);
  }

  Relation union_all(const std::vector<Select>& selects) {
    std::vector<Relation> branches;
    for (const Select& branch : selects) {
      branches.push_back(settled(select(branch)));
      if (branches.back().columns.size() == branches[0].columns.size()) continue;
      throw ExprError(branch.span, fmt::format("this side of UNION ALL has {} columns, and the first has {}",
                                               branches.back().columns.size(), branches[0].columns.size()));
    }
    for (std::size_t i = 0; i < branches[0].columns.size(); ++i) {
      std::vector<ExprPtr> values;
      for (const Relation& branch : branches) values.push_back(branch.columns[i].value);
      const std::string name = branches[0].columns[i].name;
      values = unify({.span = selects[1].span, .text = name}, std::move(values));
      for (std::size_t j = 0; j < branches.size(); ++j) branches[j].columns[i] = {name, values[j]};
    }
    std::vector<StreamRef> streams;
    for (std::size_t j = 0; j < branches.size(); ++j) {
      streams.push_back(
          builder_.select(branches[j], branches[j].where, branches[j].columns, selects[j].span));
    }
    return builder_.read(std::move(streams));
  }

  Relation from(const From& source) {
    if (source.query) return query(*source.query);
    if (!source.window) return builder_.read({builder_.host().streams.at(source.stream)});
    const Relation rows = settled(from(*source.windowed));
    Relation windowed = rows;
    apply_window_function(windowed, *source.window,
                          Names(rows, source.windowed->alias, builder_.extensions()));
    return windowed;
  }

  Relation select(const Select& select) {
    Relation input = from(select.from);
    builder_.count_columns(input.schema.fields.size() + input.columns.size(), select.span);
    if (select.where) {
      const Names names(input, select.from.alias, builder_.extensions());
      input.where = both(input.where, names.binder().bind_condition(*select.where));
    }
    rank_if_limited(input, builder_);

    std::vector<Item> items = named_items(select, input);
    const auto is_rank = [](const Item& item) { return item.row_number.has_value(); };
    const auto rank = std::find_if(items.begin(), items.end(), is_rank);
    if (rank == items.end()) return project(std::move(input), select, items);
    if (select.distinct || std::any_of(rank + 1, items.end(), is_rank)) {
      throw ExprError(rank->span, "ROW_NUMBER() beside DISTINCT or another ROW_NUMBER() is not supported");
    }
    refuse_unlimited_ranking(input);
    return project_with_rank(std::move(input), select, items, static_cast<std::size_t>(rank - items.begin()));
  }

  Relation project(Relation input, const Select& select, const std::vector<Item>& items) {
    const Names names(input, select.from.alias, builder_.extensions());
    const auto aggregates = [&](const Item& item) { return names.binder().contains_aggregate(*item.value); };
    Relation output = input;
    if (select.group_by || select.having || std::any_of(items.begin(), items.end(), aggregates)) {
      output = group(input, select, items, builder_);
    } else {
      output.columns.clear();
      for (const Item& item : items)
        output.columns.push_back({item.name, names.binder().bind(*item.value), item.hidden});
    }
    return select.distinct ? distinct(std::move(output), select.span) : output;
  }

  Relation distinct(Relation input, TextSpan place) {
    Select select{.items = {Item{.span = place}}, .group_by = std::vector<SyntaxPtr>{}, .span = place};
    const std::vector<Item> items = named_items(select, input);
    for (const Item& item : items) select.group_by->push_back(item.value);
    return group(std::move(input), select, items, builder_);
  }

  /// What the row number goes by is computed with the other items, since it too may use aggregates.
  Relation project_with_rank(Relation input, const Select& select, std::vector<Item> items,
                             std::size_t position) {
    const Item rank = items[position];
    items.erase(items.begin() + static_cast<std::ptrdiff_t>(position));
    const std::size_t listed = items.size();
    const auto add = [&](const SyntaxPtr& value) {
      items.push_back({.value = value, .name = fmt::format("row_number({})", items.size() - listed + 1)});
    };
    for (const SyntaxPtr& key : rank.row_number->partition) add(key);
    for (const RowNumber::SortKey& key : rank.row_number->order) add(key.value);

    Relation output = project(std::move(input), select, items);
    Ranking ranking{.where = std::exchange(output.where, nullptr),
                    .column = output.schema.fields.size(),
                    .span = rank.span};
    std::size_t next = listed;
    for (std::size_t i = 0; i < rank.row_number->partition.size(); ++i)
      ranking.partition.push_back(output.columns[next++].value);
    for (const RowNumber::SortKey& key : rank.row_number->order) {
      const ExprPtr& value = output.columns[next++].value;
      if (key.nulls_highest)
        ranking.order.push_back({make_call(*key.value, "is null", Type::boolean(), {value}), key.descending});
      ranking.order.push_back({value, key.descending});
    }
    output.columns.resize(listed);
    const Column number{rank.name, output.promise("rank", Type::integer(), TimeRole::none), rank.hidden};
    output.columns.insert(output.columns.begin() + static_cast<std::ptrdiff_t>(position), number);
    output.ranking = std::move(ranking);
    return output;
  }

  Builder builder_;
  std::map<const Query*, Relation> lowered_;
};

}  // namespace

void lower(const Query& query, const Host& host) { Lowering(host).finish(query); }

}  // namespace weir::sql
