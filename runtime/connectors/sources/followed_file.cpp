#include "runtime/connectors/sources/followed_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

namespace weir {
namespace {

struct stat status_of(const Descriptor& file) {
  struct stat status {};
  if (::fstat(file.get(), &status) != 0) fail_on_file("inspect", file.path());
  return status;
}

Descriptor try_to_open(const std::string& path) {
  return Descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK), path);
}

}  // namespace

void FollowedFile::update(const SourceSetup& setup, FoundFile file) {
  if (file.inode != file_.inode) close();
  file_ = std::move(file);
  position_.origin.name = name_of_file(setup, file_.path);
  position_.inode = file_.inode;
}

bool FollowedFile::continues_in(const FoundFile& candidate) const {
  if (!candidate.regular || candidate.size < position_.fingerprint.length) return false;
  Descriptor descriptor = try_to_open(candidate.path);
  return descriptor && position_.fingerprint.fits(descriptor);
}

std::optional<FoundFile> FollowedFile::find_among(std::span<const FoundFile> files) const {
  std::filesystem::path first_name(position_.partition);
  std::string stem = first_name.stem();
  auto named_alike = [&](const FoundFile& other) {
    return std::string_view(other.path).substr(other.path.rfind('/') + 1).starts_with(stem);
  };
  // Inodes are reused, and files that start alike are common, so no one sign is enough.
  bool has_fingerprint = position_.fingerprint.length > 0;
  for (const FoundFile& other : files) {
    if (other.inode == file_.inode && (has_fingerprint || named_alike(other)) && continues_in(other))
      return other;
  }
  for (const FoundFile& other : files) {
    bool recent = other.modified >= position_.modified;
    if (has_fingerprint && (other.path == file_.path || (recent && named_alike(other))) &&
        continues_in(other))
      return other;
  }
  return std::nullopt;
}

bool FollowedFile::used_up() const {
  struct stat status = status_of(descriptor_);
  return status.st_nlink == 0 && caught_up_ && static_cast<std::uint64_t>(status.st_size) == file_offset_;
}

void FollowedFile::close() {
  descriptor_ = Descriptor();
  text_.reset();
  cutter_.reset();
}

bool FollowedFile::open(const SourceSetup& setup) {
  Descriptor descriptor = try_to_open(file_.path);
  if (!descriptor && errno != ENOENT) fail_on_file("read", file_.path);
  if (!descriptor || status_of(descriptor).st_ino != file_.inode) return false;
  descriptor_ = std::move(descriptor);
  bool plain = is_plain_text(setup, file_.path);
  file_offset_ = plain ? position_.offset : 0;
  cutter_.emplace(setup, position_.resume(plain));
  text_ = decompress(compression_of(file_.path), [this](char* out, std::size_t size) {
    std::uint64_t allowed = std::min<std::uint64_t>(size, end_ - std::min(end_, file_offset_));
    std::size_t count = descriptor_.read_at(file_offset_, out, allowed);
    file_offset_ += count;
    return count;
  });
  return true;
}

std::optional<Records> FollowedFile::read(const SourceSetup& setup) {
  if ((!is_open() && !open(setup)) || !position_.fingerprint.fits(descriptor_)) return std::nullopt;
  Block block;
  block.size = text_->read(block.data(), read_size(setup));
  Fingerprint longer = Fingerprint::of(descriptor_, std::max(file_offset_, position_.fingerprint.length));
  struct stat status = status_of(descriptor_);
  // The file may have been emptied and written again in the meantime.
  if (!position_.fingerprint.fits(descriptor_)) return std::nullopt;

  caught_up_ = block.size < read_size(setup);
  Records records = cutter_->cut(std::move(block), Input::open);
  position_.move_past(records);
  position_.fingerprint = longer;
  position_.modified = status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec;
  position_.finished = caught_up_ && !has_unfinished_record();
  return records;
}

Records FollowedFile::finish() {
  if (!cutter_) return {};
  text_->finish();
  return cutter_->cut(std::string_view(), Input::ended);
}

Records FollowedFile::abandon() { return cutter_ ? cutter_->abandon() : Records{}; }

}  // namespace weir
