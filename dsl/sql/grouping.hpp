// GROUP BY, aggregates and DISTINCT.
#pragma once

#include "dsl/sql/relation.hpp"

namespace weir::sql {

/// The columns are `items`, which are expressions with unique names. The WHERE is in `input` already.
Relation group(Relation input, const Select& select, const std::vector<Item>& items, Builder& builder);

}  // namespace weir::sql
