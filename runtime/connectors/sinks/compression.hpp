// Compressed output. Each piece is a whole gzip member or zstd frame, so that a file can be cut back to the
// end of any piece and go on from there.
#pragma once

#include <filesystem>
#include <string_view>

#include "runtime/data/buffer.hpp"

namespace weir {

/// `text` as a file of this name holds it: itself, or compressed into `room`.
std::string_view as_stored_in(const std::filesystem::path& path, std::string_view text, Buffer& room);

}  // namespace weir
