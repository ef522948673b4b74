#include "runtime/connectors/sinks/outage.hpp"

#include <poll.h>

#include <algorithm>
#include <utility>

#include "runtime/connectors/sinks/sinks.hpp"

namespace weir {
namespace {

using Steady = std::chrono::steady_clock;

/// How often a wait looks at its stop token.
constexpr Patience stop_check{50};
constexpr Patience first_pause{50};
constexpr Patience longest_pause{2000};
/// A reader that is merely slow stalls again and again, and must not fill the log.
constexpr std::chrono::seconds quiet_time{60};

}  // namespace

bool wait_for(int descriptor, short events, Patience patience, const std::stop_token& stop) {
  const Steady::time_point deadline = Steady::now() + patience;
  pollfd watched{descriptor, events, 0};
  for (Patience left = patience;; left = std::chrono::ceil<Patience>(deadline - Steady::now())) {
    if (::poll(&watched, 1, static_cast<int>(std::clamp(left, Patience(0), stop_check).count())) > 0)
      return true;
    if (stop.stop_requested()) throw Abandoned{};
    if (left <= stop_check) return false;
  }
}

void Outage::retry(const std::stop_token& stop, const std::function<void()>& attempt) {
  for (Patience pause = first_pause;; pause = std::min(2 * pause, longest_pause)) {
    try {
      attempt();
      end();
      return;
    } catch (const Unreachable& down) {
      begin(down.what());
    }
    wait_for(-1, 0, pause, stop);
  }
}

void Outage::wait(int descriptor, short events, std::string_view cause, const std::stop_token& stop) {
  if (wait_for(descriptor, events, stall_patience, stop)) return;
  begin(std::string(cause));
  while (!wait_for(descriptor, events, stall_patience, stop)) {
  }
  end();
}

void Outage::begin(std::string cause) {
  cause = context_.step.plan->redact(std::move(cause));
  if (!said_ && (!said_at_ || Steady::now() - *said_at_ > quiet_time)) {
    said_ = true;
    said_at_ = Steady::now();
    say(context_, Severity::warning, cause + "; the job waits, and no row is dropped");
  }
  std::lock_guard lock(mutex_);
  cause_ = std::move(cause);
}

void Outage::end() {
  if (std::exchange(said_, false)) say(context_, Severity::info, "rows are flowing again");
  std::lock_guard lock(mutex_);
  cause_.clear();
}

std::string Outage::cause() const {
  std::lock_guard lock(mutex_);
  return cause_;
}

}  // namespace weir
