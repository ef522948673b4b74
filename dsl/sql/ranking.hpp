// ROW_NUMBER() with a limit: deduplication and top-N.
#pragma once

#include "dsl/sql/relation.hpp"

namespace weir::sql {

/// If a ranking is waiting and the relation's WHERE limits it, adds the steps that rank.
void rank_if_limited(Relation& relation, Builder& builder);

/// Throws if a ranking is still waiting.
void refuse_unlimited_ranking(const Relation& relation);

}  // namespace weir::sql
