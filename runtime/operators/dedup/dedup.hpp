// The operator of a dedup step, in every mode. Its router is make_row_router over the step's keys.
#pragma once

#include <memory>

#include "runtime/operators/operator.hpp"

namespace weir {

std::unique_ptr<Operator> make_dedup(const StepRef& step);
KeyedTraits dedup_traits(const DedupStep& dedup);

}  // namespace weir
