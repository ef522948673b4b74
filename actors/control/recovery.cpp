// The coordinator's answer to a lost node: start again from the last checkpoint on the nodes that are left.
#include <fmt/core.h>

#include <utility>

#include "actors/control/coordinator.hpp"
#include "dsl/connector_types.hpp"

namespace weir::actors {
namespace {

constexpr Micros pause_between_attempts = 500 * millisecond;

bool is_tied(const Step& step) {
  if (const auto* source = step.as<SourceStep>())
    return source_type(source->type).place == SourceType::Place::its_node;
  const auto* sink = step.as<SinkStep>();
  return sink != nullptr && sink_type(sink->type).output == SinkType::Output::files;
}

/// The sinks that can't take back what they write. They stay open, so that none writes a second header.
std::set<std::string> untouched_streams(const JobStatus& status, const NodeLost& lost) {
  std::set<std::string> names;
  for (std::size_t index = 0; index < status.steps.size(); ++index) {
    const Step& step = status.plan->steps[index];
    const auto* sink = step.as<SinkStep>();
    if (sink == nullptr || sink_type(sink->type).output != SinkType::Output::stream) continue;
    if (status.steps[index].rows_in > 0) {
      throw Failure(fmt::format(
          "node {} was lost, and starting over would make sink.{} repeat its rows. With a state_dir "
          "the job would go on from a checkpoint",
          lost.name, step.name));
    }
    names.insert(step.name);
  }
  return names;
}

}  // namespace

void Coordinator::recover(const NodeLost& lost) {
  crew_.end_run();
  if (!durable() && layout_.plan->live()) {
    throw Failure(
        fmt::format("node {} was lost, and without a state_dir a live job can't recover", lost.name));
  }
  for (const Step& step : layout_.plan->steps) {
    const auto* source = step.as<SourceStep>();
    if (source == nullptr || source_type(source->type).replay != SourceType::Replay::never) continue;
    throw Failure(
        fmt::format("node {} was lost, and source.{} can't read its rows since the last checkpoint again",
                    lost.name, step.name));
  }
  options_.log(Severity::warning, "",
               durable()
                   ? fmt::format("node {} was lost; going on from checkpoint {}", lost.name,
                                 checkpointer_.latest().epoch)
                   : fmt::format("node {} was lost; starting over, as there is no state_dir", lost.name));
  board_.set_phase(JobStatus::Phase::recovering, fmt::format("node {} was lost", lost.name));
  crew_.ask_all({.body = Stop{}});
  release_unused_nodes();
  for (Request& request : std::exchange(awaiting_checkpoint_, {}))
    crew_.requests.push_back(std::move(request));
  std::set<std::string> kept;
  if (!durable()) {
    kept = untouched_streams(board_.read(), lost);
    checkpointer_.start_over();
  }
  wait_for_tied_nodes();
  try {
    start({.layout = lay_out_on_members(layout_.plan), .kept = kept});
  } catch (const Failure&) {
    // The start may have failed on a second node whose loss is yet to be noticed.
    Micros noticed_by = steady_now() + 2 * silence_before_loss;
    while (crew_.cluster().addresses().size() > 1 && steady_now() < noticed_by)
      crew_.wait(pause_between_attempts);
    throw;
  }
}

void Coordinator::wait_for_tied_nodes() {
  for (std::size_t index = 0; index < layout_.plan->steps.size(); ++index) {
    const Step& step = layout_.plan->steps[index];
    if (!is_tied(step)) continue;
    for (NodeIndex where : layout_.topology.nodes_of_parts(index)) {
      const NodeInfo& node = layout_.placement.nodes[where];
      for (bool said = false; !crew_.cluster().has(node.address); said = true) {
        std::string reason = fmt::format("waiting for node {} at {}, which has the files of {}.{}", node.name,
                                         node.address, step.kind(), step.name);
        if (!said) options_.log(Severity::warning, "", reason);
        board_.set_phase(JobStatus::Phase::recovering, reason);
        try {
          crew_.cluster().join(node.name, node.address);
        } catch (const Failure&) {
          crew_.wait(pause_between_attempts);
        }
        for (Request& request : std::exchange(crew_.requests, {})) {
          request.answer.set_value({{Outcome::Kind::failed, "the job is " + reason}});
        }
        if (crew_.stop == StopMode::stop)
          throw JobOver{{durable() ? Outcome::Kind::ok : Outcome::Kind::failed, reason}};
      }
    }
  }
}

}  // namespace weir::actors
