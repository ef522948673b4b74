// What this process may use of its machine.
#pragma once

#include <cstdint>

namespace weir::actors {

/// By the affinity mask and the cgroup's quota.
std::uint32_t available_cores();

/// In bytes: the least of the machine's memory, the cgroup's limit and the address-space limit.
std::uint64_t available_memory();

}  // namespace weir::actors
