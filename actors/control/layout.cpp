#include "actors/control/layout.hpp"

#include "runtime/connectors/source.hpp"

namespace weir::actors {
namespace {

bool can_go_on(const Layout& before, std::size_t was, const Layout& after, std::size_t now) {
  const Step& old_step = before.plan->steps[was];
  const Step& step = after.plan->steps[now];
  if (old_step.kind() != step.kind() || before.addresses_of_parts(was) != after.addresses_of_parts(now))
    return false;
  if (const auto* source = step.as<SourceStep>()) return same_connection(*old_step.as<SourceStep>(), *source);
  if (step.as<SinkStep>() != nullptr) return same_sink(*before.plan, *after.plan, step.name);
  return step.actor_per_key == old_step.actor_per_key &&
         before.signatures[was].layout == after.signatures[now].layout;
}

}  // namespace

Layout::Layout(PlanPtr job, Placement nodes)
    : plan(std::move(job)),
      placement(std::move(nodes)),
      topology(lay_out(*plan, placement)),
      signatures(signatures_of(*plan)) {}

std::vector<std::string> Layout::addresses_of_parts(std::size_t step) const {
  std::vector<std::string> addresses;
  for (NodeIndex node : topology.nodes_of_parts(step)) addresses.push_back(placement.nodes[node].address);
  return addresses;
}

std::size_t Layout::count_actors(Role role) const {
  std::size_t count = 0;
  for (const Stage& stage : topology.stages) count += stage.role == role ? stage.copies() : 0;
  return count;
}

bool same_sink(const Plan& before, const Plan& after, const std::string& name) {
  const Step& old_step = *before.find(name);
  const Step* step = after.find(name);
  if (step == nullptr || step->kind() != old_step.kind()) return false;
  const auto& was = *old_step.as<SinkStep>();
  const auto& now = *step->as<SinkStep>();
  // A sink of a bounded job may hold its rows back until the end.
  return was.type == now.type && was.settings == now.settings && was.format == now.format &&
         old_step.input == step->input && before.time_zone == after.time_zone &&
         before.live() == after.live();
}

std::set<std::string> steps_kept(const Layout& before, const Layout& after,
                                 const std::set<std::string>& reset) {
  std::set<std::string> kept;
  for (std::size_t now = 0; now < after.plan->steps.size(); ++now) {
    const std::string& name = after.plan->steps[now].name;
    const Step* old_step = before.plan->find(name);
    if (old_step == nullptr || reset.contains(name)) continue;
    if (can_go_on(before, old_step - before.plan->steps.data(), after, now)) kept.insert(name);
  }
  return kept;
}

}  // namespace weir::actors
