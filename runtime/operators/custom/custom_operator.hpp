// Runs an OperatorFunction that the host has registered, and keeps its keys' states and timers.
#pragma once

#include "runtime/operators/operator.hpp"

namespace weir {

std::unique_ptr<Operator> make_custom_operator(const StepRef& step);

}  // namespace weir
