#include "runtime/connectors/sources/file_ranges.hpp"

#include <fcntl.h>

#include <algorithm>
#include <mutex>

namespace weir {

struct FileRanges::File {
  Descriptor descriptor;
  std::uint64_t size;
  /// Used by one range at a time, in order.
  RecordCutter cutter;
};

struct FileRanges::Range {
  std::shared_ptr<File> file;
  std::shared_ptr<Range> previous;
  std::uint64_t offset = 0;
  std::size_t size = 0;

  std::mutex mutex;
  bool done = false;
  Records records;

  void cut() {
    std::lock_guard lock(mutex);
    if (std::exchange(done, true)) return;
    Block block;
    try {
      block.size = file->descriptor.read_at(offset, block.data(), size);
      if (block.size < size) throw Failure("the file was cut short while it was being read");
    } catch (const Failure& failure) {
      records.fault = failure.what();
    }
    if (previous) std::exchange(previous, nullptr)->cut();
    if (records.fault.empty()) {
      records = file->cutter.cut(std::move(block), offset + size == file->size ? Input::ended : Input::open);
    }
    file.reset();
  }
};

FileRanges::FileRanges(const SourceSetup& setup, Descriptor file, std::uint64_t size,
                       const FilePosition& position)
    : file_(std::make_shared<File>(File{std::move(file), size, RecordCutter(setup, position.resume(true))})),
      offset_(std::min(position.offset, size)),
      read_size_(read_size(setup)) {
  if (size > read_size_) ::posix_fadvise(file_->descriptor.get(), 0, 0, POSIX_FADV_SEQUENTIAL);
}

Piece FileRanges::next() {
  auto range = std::make_shared<Range>();
  range->file = file_;
  range->previous = std::exchange(previous_, range);
  range->offset = offset_;
  range->size = std::min<std::uint64_t>(read_size_, file_->size - offset_);
  offset_ += range->size;

  Piece piece;
  piece.bytes = range->size;
  if (offset_ == file_->size) piece.ends = Piece::Ends::partition;
  piece.decode = [range](Piece& self, const DecoderPtr& decoder) {
    range->cut();
    self.records = std::move(range->records);
    self.decode_records(*decoder);
  };
  return piece;
}

}  // namespace weir
