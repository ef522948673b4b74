// Alone in its file, since simdjson's header is slow to compile.
#include <simdjson.h>

#include "runtime/formats/text.hpp"

namespace weir {

bool is_utf8(std::string_view text) {
  return text.empty() || simdjson::validate_utf8(text.data(), text.size());
}

}  // namespace weir
