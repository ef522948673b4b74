#include "runtime/connectors/sources/doorbell.hpp"

#include <poll.h>
#include <sys/eventfd.h>

namespace weir {

Doorbell::Doorbell() : event_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!event_) fail_on_file("make", "an eventfd");
}

void Doorbell::ring() const { eventfd_write(event_.get(), 1); }

void Doorbell::wait(int fd, std::chrono::milliseconds timeout) const {
  pollfd watched[] = {{event_.get(), POLLIN, 0}, {fd, POLLIN, 0}};
  ::poll(watched, 2, static_cast<int>(timeout.count()));
  eventfd_t rings = 0;
  if (watched[0].revents != 0) eventfd_read(event_.get(), &rings);
}

}  // namespace weir
