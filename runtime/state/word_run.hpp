// A run of 64-bit words in as few bits as their spread allows. Columns are stored and sent as these.
#pragma once

#include <cstdint>

#include "runtime/data/buffer.hpp"

namespace weir {

class Reader;
class Writer;

/// Uses up `words`, which holds i64s.
void put_word_run(Writer& out, Buffer& words);
/// Fills `words`, which must be followed by a Buffer's padding. Throws Failure.
void get_word_run(Reader& in, void* words, std::size_t count);

}  // namespace weir
