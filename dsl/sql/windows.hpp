// Window functions: their shape, and what becomes of the columns that they add.
#pragma once

#include "dsl/sql/relation.hpp"

namespace weir::sql {

/// The shape and time of a call whose time attribute is bound already.
Windows windows_of(const WindowCall& call, const ExprPtr& time, const Relation& input);

/// Promises window_start, window_end and window_time.
void apply_window_function(Relation& relation, const WindowCall& call, const Names& names);

/// Writes out each row once for each of its windows, if a window function is waiting.
void write_out_windows(Relation& relation, Builder& builder);

/// What an expression reads of a relation whose window function is waiting.
enum class Reads : std::uint8_t { row, bounds, both };
Reads what_is_read(const ExprPtr& value, const Windows& windows);

/// For an expression that reads only the bounds: the same over a window step's result row.
ExprPtr over_result(const ExprPtr& value, const Windows& windows);

/// A step of the windows' shape that keeps what passes `where`: rows before it, and whole windows after it.
WindowStep window_step(const Windows& windows, const ExprPtr& where);

/// Throws if the step's keys or aggregates read the bounds, or a session's keys are not its PARTITION BY.
void check_window_step(const WindowStep& step, const Windows& windows);

}  // namespace weir::sql
