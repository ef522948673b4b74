// A plan on a set of nodes, and what can stay as it is when one such layout gives way to another.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "actors/flow/topology.hpp"
#include "dsl/plan_diff.hpp"

namespace weir::actors {

struct Layout {
  Layout() = default;
  Layout(PlanPtr job, Placement nodes);

  PlanPtr plan;
  Placement placement;
  Topology topology;
  /// In the order of the plan's steps.
  std::vector<StepSignature> signatures;

  /// The address of each part of a step's state.
  std::vector<std::string> addresses_of_parts(std::size_t step) const;
  std::size_t count_actors(Role role) const;
};

/// Whether a sink of `before` writes the same columns to the same place in the same way in `after`.
bool same_sink(const Plan& before, const Plan& after, const std::string& name);

/// The steps whose sources, kernels or sinks can go on from `before` into `after`.
std::set<std::string> steps_kept(const Layout& before, const Layout& after,
                                 const std::set<std::string>& reset);

}  // namespace weir::actors
