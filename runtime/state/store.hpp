// A job's state_dir. It always holds one whole checkpoint: renaming the manifest into place is the commit
// point, and chain files only ever grow past what a manifest refers to. Faults throw Failure.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "runtime/descriptor.hpp"
#include "runtime/state/checkpoint.hpp"

namespace weir {

class CheckpointStore {
 public:
  /// Makes the folder if need be, and keeps other runs out of it for as long as the store lives.
  explicit CheckpointStore(std::filesystem::path folder);

  /// Nothing only if no job has ever used the folder.
  std::optional<Checkpoint> load() const;
  /// Discards all state, and stores an empty checkpoint.
  Checkpoint start_fresh();
  /// Moves large saves out to chain files, commits, and removes the files that are no longer needed.
  /// Returns the bytes written.
  std::uint64_t write(Checkpoint& checkpoint);

  // The rest is for compaction. The const calls may be made from another thread.

  /// The saves in a part's chain file from byte `from` on.
  std::vector<std::string> read_file(const SavedPart& part, std::uint64_t from = 0) const;
  /// A new number, whose file `write` leaves alone until the next is reserved.
  std::uint64_t reserve_file();
  /// Moves the part's recent saves to the end of its file, durably.
  void flush(SavedPart& part) const;

 private:
  std::filesystem::path chain_path(std::uint64_t file) const;
  void prune(const Checkpoint& checkpoint) const;
  [[noreturn]] void fail_damaged(const std::filesystem::path& file, std::string_view cause) const;

  std::filesystem::path folder_;
  Descriptor lock_;
  std::uint64_t last_file_ = 0;
  std::uint64_t reserved_file_ = 0;
};

/// Where a source or sink keeps files of its own, such as an input log.
std::filesystem::path step_folder(const std::filesystem::path& state_dir, const std::string& step);
/// Removes those of steps that the plan doesn't have, so that a later step of the same name starts empty.
void remove_other_step_folders(const Plan& plan);

}  // namespace weir
