#include "runtime/operators/windows/routed.hpp"

#include <algorithm>

namespace weir {
namespace {

bool same(const ExprPtr& a, const ExprPtr& b) {
  return a == b || (a && b && a->canonical == b->canonical && a->type == b->type);
}

}  // namespace

RoutedLayout::RoutedLayout(const WindowStep& window) : key_count(window.keys.size()) {
  auto column_for = [&](const ExprPtr& value, const ExprPtr& filter) {
    auto found = std::find_if(arguments.begin(), arguments.end(), [&](const Argument& argument) {
      return same(argument.value, value) && same(argument.filter, filter);
    });
    if (found == arguments.end()) found = arguments.insert(found, {value, filter});
    return key_count + static_cast<std::size_t>(found - arguments.begin());
  };
  for (const AggregateCall& call : window.aggregates) {
    std::vector<std::size_t>& columns = columns_of.emplace_back();
    for (const ExprPtr& value : call.arguments) columns.push_back(column_for(value, call.filter));
    if (call.arguments.empty() && call.filter) columns.push_back(column_for(nullptr, call.filter));
  }
  until_column = key_count + arguments.size();
  first_input_column = until_column + 1;
}

BatchPtr RoutedLayout::late_rows(const Batch& routed, Selection slots) const {
  Batch late = routed;
  late.columns.erase(late.columns.begin(),
                     late.columns.begin() + static_cast<std::ptrdiff_t>(first_input_column));
  late.hashes = nullptr;
  late.positions = nullptr;
  return with_selection(late, std::move(slots));
}

}  // namespace weir
