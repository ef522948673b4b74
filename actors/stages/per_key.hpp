// `parallelism = "per-key"`: an operator that gives each live key an actor with a kernel of its own.
#pragma once

#include "actors/job.hpp"
#include "runtime/operators/operator.hpp"

namespace weir::actors {

/// Its calls wait for the keys' actors, so it must not be used on CAF's workers. It saves and restores the
/// step's usual state, always as a whole.
std::unique_ptr<Operator> make_per_key_operator(caf::actor_system& system, const StepRef& step);

}  // namespace weir::actors
