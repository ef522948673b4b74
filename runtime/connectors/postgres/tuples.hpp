// Rows in the binary form of PostgreSQL's COPY: a count of fields (i16), then each field's size (i32, -1 for
// NULL) and bytes, all big-endian. With a key, its columns come first, then a boolean that says whether the
// row is taken back, then the others.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "runtime/connectors/sink.hpp"

namespace weir {

struct TupleShape {
  explicit TupleShape(const Step& step);

  /// The input's columns, in the order of a tuple.
  std::vector<std::size_t> columns;
  std::size_t keys = 0;
};

/// The type whose binary form a column is written in, as `format_type` spells it.
std::string postgres_type(Type type);

std::unique_ptr<Encoder> make_tuple_encoder(const TupleShape& shape);

struct LastChanges {
  /// The last tuple of each key, in their order.
  Buffer tuples;
  /// For the keys that an upsert can't see to, being taken back or partly NULL: which of their columns are
  /// NULL.
  std::set<std::vector<bool>> removals;
};

LastChanges last_changes(std::string_view tuples, const TupleShape& shape);
/// Keyed tuples without their boolean, as the table itself takes them.
Buffer bare_rows(std::string_view tuples, const TupleShape& shape);

}  // namespace weir
