// Sees a job through from launch to end. It is a blocking actor on a thread of its own, so a reload or a
// recovery reads as the sequence that it is. Each of them stops one run and starts another from a checkpoint.
#pragma once

#include "actors/control/crew.hpp"

namespace weir::actors {

class Coordinator {
 public:
  /// `options` has a clock and a log. Throws Failure if the state_dir can't be used.
  Coordinator(caf::actor_system& system, PlanPtr plan, LaunchOptions options, Mailbox& mailbox,
              StatusBoard& board);

  /// Returns when the job has ended and its actors are gone. Calls `started` once rows can flow.
  Outcome run(const std::function<void()>& started);

 private:
  /// How the next run differs from a start with nothing running.
  struct Transition {
    Layout layout;
    std::set<std::string> kept;
    std::set<std::string> reset;
    /// Sources that can be opened while the last run's are still open.
    std::set<std::string> early_sources;
    /// Whether a source or sink that is down may keep trying.
    bool patient = true;
    RunId run = 0;
  };

  // coordinator.cpp
  void launch();
  Outcome serve();
  void answer(Request& request);
  void peek(Request& request);
  void send_barrier(Barrier barrier = {});
  /// Sends the run's last barrier, and waits until it is committed.
  void end_run(Barrier barrier);
  Outcome stop_now();
  void dismiss();
  bool durable() const { return layout_.plan->state_dir.has_value(); }
  Layout lay_out_on_members(PlanPtr plan);

  /// These two return the cause of a failure, or nothing.
  std::string prepare(Transition& next);
  std::string load_and_start(const Transition& next);
  /// Throws Failure.
  void start(Transition next);

  // reload.cpp
  Outcome reload(const PlanPtr& plan, const ReloadOptions& options);
  std::string why_not_reloadable(const Plan& plan, const std::set<std::string>& reset) const;
  Outcome switch_to(Transition next);
  void release_unused_nodes();

  // recovery.cpp
  void recover(const NodeLost& lost);
  void wait_for_tied_nodes();

  LaunchOptions options_;
  StatusBoard& board_;
  Checkpointer checkpointer_;
  Crew crew_;
  Layout layout_;
  RunId last_run_ = 0;
  /// By steady_now.
  Micros next_checkpoint_ = 0;
  std::vector<Request> awaiting_checkpoint_;
  bool draining_ = false;
  /// A barrier has followed the end of every input.
  bool flushing_ = false;
};

/// The steps that `--reset` stands for: a query's name covers all that it became.
std::set<std::string> steps_reset(const std::vector<StepSignature>& before, const Plan& plan,
                                  const std::set<std::string>& reset);

/// The changes from saved steps to a plan, as an outcome: refused if the state can't follow them.
Outcome judge_changes(const std::vector<StepSignature>& before, const Plan& plan,
                      const std::set<std::string>& reset);

}  // namespace weir::actors
