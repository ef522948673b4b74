// A query is only another spelling: it becomes select, window, dedup and top steps.
//
// The last is always a select that bears the query's name. The others are NAME.window, NAME.dedup, NAME.top
// and NAME.select, numbered from the second of a kind on. So an edit renames no step that holds state, unless
// it puts another of the same kind before it.
#pragma once

#include <functional>

#include "dsl/sql/query.hpp"
#include "dsl/sql/time_roles.hpp"

namespace weir::sql {

/// The job that a query's steps join.
struct Host {
  const Plan& plan;
  TimeRoles& roles;
  /// For each of the query's `streams`.
  std::map<std::string, StreamRef> streams;
  /// Checks a step that has its name, inputs, spec and output fields, and appends it to the plan.
  std::function<void(Step step, TextSpan place)> add;
  std::string name;
  /// For the dedup steps.
  std::optional<Micros> ttl;
};

/// Throws ExprError, perhaps after some steps have been added.
void lower(const Query& query, const Host& host);

}  // namespace weir::sql
