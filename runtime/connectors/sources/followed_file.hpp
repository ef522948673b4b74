// One file that is being followed, under whatever name it has by now. It belongs to the reading thread, and
// can be closed and opened again without losing its place. Faults throw Failure.
#pragma once

#include <limits>
#include <optional>
#include <span>

#include "runtime/connectors/sources/decompressor.hpp"
#include "runtime/connectors/sources/file_position.hpp"

namespace weir {

class FollowedFile {
 public:
  FollowedFile(FoundFile file, FilePosition position)
      : file_(std::move(file)), position_(std::move(position)) {}

  const FoundFile& file() const { return file_; }
  /// After the last records that were read. `finished` says that nothing was left over.
  const FilePosition& position() const { return position_; }

  /// The file has been seen again, perhaps with another name or size.
  void update(const SourceSetup& setup, FoundFile file);
  /// Whether `candidate` starts with all that has been read.
  bool continues_in(const FoundFile& candidate) const;
  /// Which of a folder's files this one has been renamed or copied to, if any.
  std::optional<FoundFile> find_among(std::span<const FoundFile> files) const;

  bool is_open() const { return static_cast<bool>(descriptor_); }
  /// Whether the open file has no name any more, and has been read to its end.
  bool used_up() const;
  void close();

  /// The next block's records. Nothing if the file has gone, or no longer holds what was read from it.
  std::optional<Records> read(const SourceSetup& setup);
  /// Whether the last read reached the end.
  bool caught_up() const { return caught_up_; }
  bool has_unfinished_record() const { return cutter_ && cutter_->unfinished() > 0; }
  /// Reads no further than the size that the file had when it was last seen.
  void stop_at_present_size() { end_ = file_.size; }
  /// The writer has moved on, so a last line without its end is whole.
  Records finish();
  Records abandon();

 private:
  bool open(const SourceSetup& setup);

  FoundFile file_;
  FilePosition position_;
  Descriptor descriptor_;
  std::unique_ptr<Decompressor> text_;
  std::optional<RecordCutter> cutter_;
  std::uint64_t file_offset_ = 0;
  std::uint64_t end_ = std::numeric_limits<std::uint64_t>::max();
  bool caught_up_ = false;
};

}  // namespace weir
