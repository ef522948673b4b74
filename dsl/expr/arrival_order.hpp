// In a query, first_value and last_value go by arrival alone, as Flink's do. That makes them other aggregates
// than those that go by event time, with other state, so it is part of the canonical form.
#pragma once

#include "dsl/expr/expr.hpp"

namespace weir {

inline constexpr std::string_view by_arrival_mark = "by arrival ";

inline bool goes_by_arrival(const AggregateCall& call) { return call.canonical.starts_with(by_arrival_mark); }

}  // namespace weir
