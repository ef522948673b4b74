#include "runtime/formats/vector_width.hpp"

#include <algorithm>

namespace weir {
namespace {

VectorWidth supported() {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi") || !__builtin_cpu_supports("pclmul"))
    return VectorWidth::plain;
  bool avx512 = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vbmi2");
  return avx512 ? VectorWidth::avx512 : VectorWidth::avx2;
#else
  return VectorWidth::plain;
#endif
}

/// Plain until it is initialised, which is only slower.
VectorWidth chosen = supported();

}  // namespace

VectorWidth vector_width() { return chosen; }

void limit_vector_width(VectorWidth widest) { chosen = std::min(supported(), widest); }

}  // namespace weir
