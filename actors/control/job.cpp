#include "actors/job.hpp"

#include <thread>

#include "actors/control/coordinator.hpp"

namespace weir {
namespace actors {
namespace {

class RunningJob final : public Job {
 public:
  RunningJob(caf::actor_system& system, PlanPtr plan, LaunchOptions options) : board_(plan, options.clock) {
    auto mailbox = std::make_unique<Mailbox>(system);
    coordinator_ = mailbox->address();
    thread_ = std::thread(&RunningJob::coordinate, this, std::ref(system), std::move(plan),
                          std::move(options), std::move(mailbox));
  }

  ~RunningJob() override {
    stop(StopMode::abort);
    thread_.join();
  }

  JobStatus status() const override { return board_.read(); }
  Outcome wait_until_started() override { return started_.get(); }
  Outcome wait() override { return ended_.get(); }
  void stop(StopMode mode) override { send(coordinator_, mode); }

  Outcome reload(PlanPtr plan, const ReloadOptions& options) override {
    return ask({.kind = Request::Kind::reload, .plan = std::move(plan), .options = options}).outcome;
  }

  Outcome checkpoint() override { return ask({.kind = Request::Kind::checkpoint}).outcome; }

  std::vector<Row> peek(const std::string& step, const Row& key) override {
    Request::Answer answer = ask({.kind = Request::Kind::peek, .peek = {step, 0, key}});
    if (!answer.outcome.ok()) throw Failure(answer.outcome.message);
    return std::move(answer.rows);
  }

 private:
  void coordinate(caf::actor_system& system, PlanPtr plan, LaunchOptions options,
                  std::unique_ptr<Mailbox> mailbox) {
    auto on_end = std::move(options.on_end);
    bool started = false;
    Outcome outcome;
    try {
      Coordinator coordinator(system, std::move(plan), std::move(options), *mailbox, board_);
      outcome = coordinator.run([&] {
        started = true;
        start_.set_value({});
      });
    } catch (...) {
      outcome = {Outcome::Kind::failed, current_failure()};
    }
    mailbox.reset();
    board_.set_phase(JobStatus::Phase::ended);
    if (!started) start_.set_value(outcome);
    end_.set_value(outcome);
    if (on_end) on_end(outcome);
  }

  // A request that the coordinator never gets to is destroyed unanswered.
  Request::Answer ask(Request request) {
    std::future<Request::Answer> answer = request.answer.get_future();
    send(coordinator_, std::move(request));
    try {
      return answer.get();
    } catch (const std::future_error&) {
      Outcome outcome = wait();
      return {{Outcome::Kind::failed, "the job has ended" + (outcome.ok() ? "" : ": " + outcome.message)}};
    }
  }

  StatusBoard board_;
  Address coordinator_;
  std::promise<Outcome> start_;
  std::promise<Outcome> end_;
  std::shared_future<Outcome> started_ = start_.get_future().share();
  std::shared_future<Outcome> ended_ = end_.get_future().share();
  std::thread thread_;
};

}  // namespace
}  // namespace actors

std::unique_ptr<Job> launch(caf::actor_system& system, PlanPtr plan, LaunchOptions options) {
  if (!options.clock) options.clock = system_clock();
  if (!options.log) options.log = [](Severity, const std::string&, const std::string&) {};
  return std::make_unique<actors::RunningJob>(system, std::move(plan), std::move(options));
}

}  // namespace weir
