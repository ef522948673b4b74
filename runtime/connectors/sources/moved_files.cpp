#include "runtime/connectors/sources/moved_files.hpp"

namespace weir {

std::optional<FoundFile> MovedFiles::claim_for(const FollowedFile& reader) {
  const FoundFile& was = reader.file();
  std::optional<FoundFile> found = FoundFile::at(was.path);
  if (!found || found->inode != was.inode || !reader.continues_in(*found)) {
    std::filesystem::path folder = std::filesystem::path(was.path).parent_path();
    auto [listing, is_new] = folders_.try_emplace(folder);
    if (is_new) listing->second = find_files(folder / "*");
    found = reader.find_among(listing->second);
  }
  // A copy that is being read in its own right is not read twice.
  if (found && !claimed_.insert(identity_of(*found)).second && found->inode != was.inode) return std::nullopt;
  return found;
}

}  // namespace weir
