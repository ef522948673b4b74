// An open file that closes itself, and reads and writes that finish or throw Failure with the path.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

namespace weir {

class Descriptor {
 public:
  Descriptor() = default;
  /// Takes over `fd`. `path` is for messages.
  explicit Descriptor(int fd, std::filesystem::path path = {}) : fd_(fd), path_(std::move(path)) {}
  /// open(2) with O_CLOEXEC.
  static Descriptor open(const std::filesystem::path& path, int flags, int mode = 0666);

  Descriptor(Descriptor&& other) noexcept
      : fd_(std::exchange(other.fd_, -1)), path_(std::move(other.path_)) {}
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor();

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  const std::filesystem::path& path() const { return path_; }

  std::uint64_t size() const;
  /// Gives fewer than `count` bytes only at the end of the file.
  std::size_t read_at(std::uint64_t offset, char* out, std::size_t count) const;
  std::string read_at(std::uint64_t offset, std::size_t count) const;
  void write_at(std::uint64_t offset, std::string_view bytes) const;
  /// The parts one after another, as one write.
  void write_at(std::uint64_t offset, std::initializer_list<std::string_view> parts) const;
  void truncate(std::uint64_t size) const;
  void sync() const;

 private:
  int fd_ = -1;
  std::filesystem::path path_;
};

/// Throws "cannot <verb> <path>: <errno's text>".
[[noreturn]] void fail_on_file(std::string_view verb, const std::filesystem::path& path);

/// Makes new and renamed entries of a folder durable.
void sync_folder(const std::filesystem::path& folder);

/// Replaces a file so that a crash leaves the old contents or the new.
void replace_file(const std::filesystem::path& path, std::string_view contents, int mode);

}  // namespace weir
