// Which vector instructions the readers use. The choice never changes a result.
#pragma once

#include <cstdint>

namespace weir {

enum class VectorWidth : std::uint8_t { plain, avx2, avx512 };

/// The widest that this processor has, within the limit.
VectorWidth vector_width();

/// For tests, which try every width. Not to be called while anything is being read.
void limit_vector_width(VectorWidth widest);

}  // namespace weir
