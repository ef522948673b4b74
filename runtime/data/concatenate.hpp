#pragma once

#include <span>
#include <vector>

#include "runtime/data/batch.hpp"

namespace weir {

/// The rows of batches of one stream, one batch after another. None may be null.
inline BatchPtr concatenate(std::span<const BatchPtr> batches) {
  if (batches.size() == 1) return batches[0];
  std::vector<std::uint32_t> order;
  for (std::uint32_t i = 0; i < batches.size(); ++i) order.resize(order.size() + batches[i]->rows(), i);
  return interleave(batches, order);
}

}  // namespace weir
