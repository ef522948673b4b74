// Reads a plain file with no thread of its own. Each piece is a range of bytes, and the core that decodes it
// also reads it, so the text is in that core's cache. Only finding the end of the last whole record waits
// for the range before; if no core has started on that one, this one does it, so no order can deadlock.
#pragma once

#include <memory>

#include "runtime/connectors/sources/file_position.hpp"

namespace weir {

class FileRanges {
 public:
  /// From `position` to `size`.
  FileRanges(const SourceSetup& setup, Descriptor file, std::uint64_t size, const FilePosition& position);

  /// Sets `decode` and `bytes`, and `ends` in the last.
  Piece next();

 private:
  struct File;
  struct Range;

  std::shared_ptr<File> file_;
  std::shared_ptr<Range> previous_;
  std::uint64_t offset_;
  std::size_t read_size_;
};

}  // namespace weir
