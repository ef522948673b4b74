// The scheduler that suits weir, for the actor systems that it makes itself.
#pragma once

#include "actors/caf/seam.hpp"

namespace weir::actors {

// Work stealing spins a third of a core away at a low message rate, and can leave a message waiting for
// milliseconds behind its sender. Without max-throughput, a busy actor starves the others.
inline void configure_scheduler(caf::actor_system_config& config, std::size_t workers) {
  seam::share_work(config);
  seam::set(config, "scheduler.max-threads", workers);
  seam::set(config, "scheduler.max-throughput", std::size_t{8});
}

}  // namespace weir::actors
