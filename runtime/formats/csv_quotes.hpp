// A quote within a quoted CSV field is written twice. Both functions return the end of what they wrote, and
// read and write up to Buffer::padding bytes too far.
#pragma once

#include <string_view>

namespace weir {

char* double_quotes(std::string_view text, char* out);

/// `text` is what is between a sound field's own quotes.
char* undouble_quotes(std::string_view text, char* out);

}  // namespace weir
