#include "cli/run/signals.hpp"

#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>

namespace weir {
namespace {

/// timeout(1) and the like signal a process and then its group. That is one request, not two.
constexpr std::chrono::milliseconds echo_time{100};

sigset_t set_of(std::initializer_list<int> numbers) {
  sigset_t set;
  sigemptyset(&set);
  for (int number : numbers) sigaddset(&set, number);
  return set;
}

}  // namespace

Signals::Signals() {
  sigset_t handled = set_of({SIGHUP, SIGINT, SIGTERM});
  pthread_sigmask(SIG_BLOCK, &handled, nullptr);
  pending_ = Descriptor(::signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!pending_) fail_on_file("wait for", "signals");
}

Signals::Event Signals::next() {
  signalfd_siginfo signal{};
  if (::read(pending_.get(), &signal, sizeof signal) != sizeof signal) return Event::none;
  if (signal.ssi_signo == SIGHUP) return Event::reload;
  auto now = std::chrono::steady_clock::now();
  if (stops_ > 0 && now - last_stop_ < echo_time) return Event::none;
  last_stop_ = now;
  if (++stops_ == 1) return Event::stop;
  sigset_t fatal = set_of({SIGINT, SIGTERM});
  pthread_sigmask(SIG_UNBLOCK, &fatal, nullptr);
  return Event::abort;
}

}  // namespace weir
