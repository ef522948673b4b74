// Checks and converts the values that a host application hands in. Faults throw Failure, naming the column.
#pragma once

#include <span>

#include "runtime/data/batch.hpp"

namespace weir {

/// Sets one slot. An int may stand for a float or a decimal, and a decimal for one of another scale.
void set_conforming(Column& column, std::size_t row, const Value& value, const Field& field);

Batch conforming_batch(std::span<const Field> fields, std::span<const Row> rows);

/// Throws unless each string is UTF-8 and each timestamp lies in the years 1 to 9999.
void check_values(const Column& column, const Field& field);

/// The columns `to`, taken by name from a batch without a selection. Those of the same type are shared.
Batch conform(const Batch& batch, std::span<const Field> from, std::span<const Field> to);

}  // namespace weir
