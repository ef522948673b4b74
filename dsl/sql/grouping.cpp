#include "dsl/sql/grouping.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "dsl/expr/tokens.hpp"
#include "dsl/expr/typing.hpp"
#include "dsl/sql/ranking.hpp"
#include "dsl/sql/windows.hpp"
#include "dsl/words.hpp"

namespace weir::sql {
namespace {

/// The older spelling: TUMBLE(time, size), HOP(time, slide, size) or SESSION(time, gap).
Windows group_window(const Syntax& call, WindowKind kind, const Relation& input, const Binder& binder) {
  const std::size_t least = kind == WindowKind::hop ? 3 : 2;
  const std::size_t most = kind == WindowKind::session ? least : least + 1;
  if (kind == WindowKind::cumulate || call.arguments.size() < least || call.arguments.size() > most) {
    throw ExprError(
        call.span, "this is not a group window",
        "write TUMBLE(time, size), HOP(time, slide, size) or SESSION(time, gap); CUMULATE goes in FROM");
  }
  const WindowCall window{
      kind, call.arguments[0], {call.arguments.begin() + 1, call.arguments.end()}, {}, call.span};
  return windows_of(window, binder.bind(*window.time), input);
}

bool same_shape(const WindowStep& a, const WindowStep& b) {
  return a.kind == b.kind && a.time == b.time && a.size == b.size && a.slide == b.slide &&
         a.offset == b.offset && a.gap == b.gap;
}

class Grouping {
 public:
  Grouping(Relation input, const Select& select, Builder& builder)
      : input_(std::move(input)),
        select_(select),
        builder_(builder),
        keys_(select.group_by.value_or(std::vector<SyntaxPtr>{})) {
    refuse_unlimited_ranking(input_);
    if (input_.windows && !groups_by_bounds(input_.windows->start)) write_out_windows(input_, builder_);
    names_.emplace(input_, select.from.alias, builder.extensions());
  }

  Relation lower(const std::vector<Item>& items) {
    choose_window();
    ResultBinder binder(step_, names_->binder(), [this](const Syntax& syntax) { return find_bound(syntax); });
    for (const SyntaxPtr& key : keys_) binder.add_key(key);
    std::vector<Column> columns;
    for (const Item& item : items)
      columns.push_back({item.name, binder.result().bind(*item.value), item.hidden});
    if (select_.having) step_.having = both(step_.having, binder.result().bind_condition(*select_.having));

    if (step_.emit_changes && step_.aggregates.empty() && !step_.keys.empty() && !select_.having &&
        !input_.schema.updating) {
      return first_of_each_key(items);
    }
    if (input_.windows) check_window_step(step_, *input_.windows);
    for (const Column& column : columns) step_.outputs.push_back(column.value);
    Relation output = builder_.read({builder_.add(input_, step_, fields_of(columns), place_)});
    for (std::size_t i = 0; i < columns.size(); ++i) output.columns[i].hidden = columns[i].hidden;
    return output;
  }

 private:
  template <class Test>
  bool has_key(Test test) const {
    const Names names(input_, select_.from.alias, nullptr);
    return std::any_of(keys_.begin(), keys_.end(), [&](const SyntaxPtr& key) {
      const ExprPtr value = names.find(*key);
      return value && test(value);
    });
  }

  bool groups_by_bounds(std::size_t start) const {
    return has_key([&](const ExprPtr& key) { return is_column(key, start); }) &&
           has_key([&](const ExprPtr& key) { return is_column(key, start + 1); });
  }

  bool groups_by(TimeRole role) const {
    return has_key([&](const ExprPtr& key) { return input_.role(key) == role; });
  }

  /// Sets the step's shape, and takes what spells it out of `keys_`.
  void choose_window() {
    const auto is_window = [](const SyntaxPtr& key) {
      return key->kind == Syntax::Kind::call && window_kind(key->name);
    };
    const auto call = std::find_if(keys_.begin(), keys_.end(), is_window);
    if (std::count_if(keys_.begin(), keys_.end(), is_window) > (input_.windows ? 0 : 1)) {
      throw ExprError((*call)->span, "a query can group by only one window");
    }
    if (input_.windows) {
      step_ = window_step(*input_.windows, input_.where);
      place_ = input_.windows->span;
      std::erase_if(keys_, [&](const SyntaxPtr& key) {
        return what_is_read(names_->binder().bind(*key), *input_.windows) == Reads::bounds;
      });
      return;
    }
    if (call != keys_.end()) {
      step_ = group_window(**call, *window_kind((*call)->name), input_, names_->binder()).shape;
      place_ = (*call)->span;
      has_group_window_ = true;
      keys_.erase(call);
    } else if (groups_by(TimeRole::window_start) && groups_by(TimeRole::window_end)) {
      step_.size = step_.slide = regrouping_size;
    } else {
      step_.kind = WindowKind::global;
      step_.time = TimeDomain::processing;
      step_.emit_changes = true;
    }
    step_.where = input_.where;
  }

  /// A window's start, end or time, however the query spells it. Else null.
  ExprPtr find_bound(const Syntax& syntax) const {
    if (const ExprPtr value = input_.windows ? names_->find(syntax) : nullptr) {
      return what_is_read(value, *input_.windows) == Reads::bounds ? over_result(value, *input_.windows)
                                                                   : nullptr;
    }
    const std::size_t split = syntax.name.find('_');
    if (syntax.kind != Syntax::Kind::call || split == std::string::npos) return nullptr;
    const auto kind = window_kind(syntax.name.substr(0, split));
    const std::string part = syntax.name.substr(split + 1);
    if (!kind || !is_one_of(part, "start end rowtime proctime")) return nullptr;
    if (!has_group_window_ ||
        !same_shape(group_window(syntax, *kind, input_, names_->binder()).shape, step_)) {
      throw ExprError(syntax.span, "GROUP BY has no window with these arguments",
                      "repeat the arguments of the one in GROUP BY");
    }
    if (part == "start") return ResultBinder::window_start();
    if (part == "end") return ResultBinder::window_end();
    return part == "rowtime" ? window_time(ResultBinder::window_end())
                             : make_call(syntax, "now", Type::timestamp(), {});
  }

  /// With nothing to aggregate and no row ever taken back, no result ever changes.
  Relation first_of_each_key(const std::vector<Item>& items) {
    Relation output = input_;
    output.columns.clear();
    for (const Item& item : items)
      output.columns.push_back({item.name, names_->binder().bind(*item.value), item.hidden});
    builder_.filter(output, std::exchange(output.where, nullptr), place_);
    const DedupStep dedup{.keys = step_.keys, .ttl = builder_.host().ttl};
    builder_.move_on(output, {builder_.add(output, dedup, output.schema.fields, place_)});
    return output;
  }

  Relation input_;
  const Select& select_;
  Builder& builder_;
  std::vector<SyntaxPtr> keys_;
  std::optional<Names> names_;
  WindowStep step_;
  TextSpan place_ = select_.span;
  bool has_group_window_ = false;
};

}  // namespace

Relation group(Relation input, const Select& select, const std::vector<Item>& items, Builder& builder) {
  return Grouping(std::move(input), select, builder).lower(items);
}

}  // namespace weir::sql
