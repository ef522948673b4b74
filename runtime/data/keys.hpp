// Keys: tuples of column values, and their hashes. Checkpoints and routing depend on the hash, so it never
// changes. NULL equals NULL, -0 equals 0 and every NaN equals every other. Zero columns make one key.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "dsl/expr/expr.hpp"
#include "runtime/data/batch.hpp"

namespace weir {

using KeyColumns = std::span<const ColumnPtr>;

/// Some rows of some key columns. It owns nothing.
struct KeyRows {
  KeyColumns columns;
  std::size_t rows = 0;
  /// The slot of each row. Null means that row i is in slot i.
  const std::uint32_t* slots = nullptr;
  /// What hash_keys gives for these columns, by slot. Null has them computed.
  const std::uint64_t* hashes = nullptr;

  /// The rows of `batch`, whose columns `first` to `first + count` are the key that its `hashes` are of.
  static KeyRows of(const Batch& batch, std::size_t first, std::size_t count) {
    return {KeyColumns(batch.columns).subspan(first, count), batch.rows(),
            batch.selection ? batch.selection->data() : nullptr,
            batch.hashes ? batch.hashes->data<std::uint64_t>() : nullptr};
  }
  /// The same, with the key's columns given apart.
  static KeyRows of(const Batch& batch, KeyColumns columns) {
    KeyRows rows = of(batch, 0, 0);
    rows.columns = columns;
    return rows;
  }
  std::uint32_t slot(std::size_t row) const {
    return slots != nullptr ? slots[row] : static_cast<std::uint32_t>(row);
  }
};

/// Writes one hash for each row (not for each slot). Ignores `keys.hashes`.
void hash_keys(const KeyRows& keys, std::uint64_t* hashes);

/// The hashes of slots 0 to `slots`, as Batch::hashes holds them.
ColumnPtr hash_keys(KeyColumns columns, std::size_t slots);

/// One key as columns of one row. Throws Failure if it doesn't fit the types.
std::vector<ColumnPtr> key_columns_of(std::span<const Type> types, const Row& key);

std::vector<Type> types_of(std::span<const ExprPtr> expressions);

}  // namespace weir
