// The kernels of a top step.
#pragma once

#include <memory>

#include "runtime/operators/operator.hpp"

namespace weir {

std::unique_ptr<Transform> make_top_router(const StepRef& step);
std::unique_ptr<Operator> make_top(const StepRef& step);

}  // namespace weir
