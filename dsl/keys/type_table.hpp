// Look-ups in an array of rows that each have a `name`.
#pragma once

#include <string>
#include <string_view>

namespace weir {

/// A blank row if there is none.
template <class Row, std::size_t Count>
const Row& row_named(const Row (&table)[Count], std::string_view name) {
  static constexpr Row blank;
  for (const Row& row : table) {
    if (row.name == name) return row;
  }
  return blank;
}

/// As a Key's `choices`.
template <class Row, std::size_t Count>
std::string names_in(const Row (&table)[Count]) {
  std::string names;
  for (const Row& row : table) names.append(names.empty() ? "" : " ").append(row.name);
  return names;
}

}  // namespace weir
