// Zeroed blocks, aligned to a cache line, for the many mid-sized tables that a step reads at random.
//
// All but small ones are cut from huge pages, which spares such reads their TLB misses. Empty pages go back
// to the system, bar a few that are kept while any block is in use. Thread-safe.
#pragma once

#include <cstddef>

namespace weir {

/// `bytes` is a power of two, and at least 64.
void* allocate_block(std::size_t bytes);
void free_block(void* block, std::size_t bytes);

}  // namespace weir
