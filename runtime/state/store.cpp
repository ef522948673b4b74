#include "runtime/state/store.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cctype>
#include <cerrno>
#include <charconv>
#include <set>

namespace weir {
namespace fs = std::filesystem;
namespace {

constexpr std::string_view manifest_name = "manifest";
/// Outlives the manifest, so that a folder which has lost its manifest is not taken for a new one.
constexpr std::string_view marker_name = "weir-state";
constexpr std::string_view chain_prefix = "chain-";
constexpr std::string_view steps_name = "steps";
constexpr int private_file = 0600;
/// Less than this stays in the manifest, so that a small job's checkpoint is one file.
constexpr std::uint64_t most_recent_bytes = 64 << 10;

std::set<std::uint64_t> chain_files_in(const fs::path& folder) {
  std::set<std::uint64_t> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    std::string name = entry.path().filename();
    if (!name.starts_with(chain_prefix)) continue;
    std::uint64_t number = 0;
    const char* end = name.data() + name.size();
    if (std::from_chars(name.data() + chain_prefix.size(), end, number).ptr == end) files.insert(number);
  }
  return files;
}

}  // namespace

CheckpointStore::CheckpointStore(fs::path folder) : folder_(std::move(folder)) {
  std::error_code reported_by_mkdir;
  fs::create_directories(folder_.parent_path(), reported_by_mkdir);
  if (::mkdir(folder_.c_str(), 0700) != 0 && errno != EEXIST) fail_on_file("make the state_dir", folder_);
  lock_ = Descriptor::open(folder_, O_RDONLY | O_DIRECTORY);
  if (::flock(lock_.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) fail_on_file("lock", folder_);
    throw Failure(fmt::format("another run is using the state_dir {}; stop it first", folder_.string()));
  }
  std::set<std::uint64_t> files = chain_files_in(folder_);
  last_file_ = files.empty() ? 0 : *files.rbegin();
}

void CheckpointStore::fail_damaged(const fs::path& file, std::string_view cause) const {
  throw Failure(fmt::format(
      "cannot resume from the checkpoint file {}: {}. Put back a copy of {}, or run with --fresh to discard "
      "the saved state",
      file.string(), cause, folder_.string()));
}

std::optional<Checkpoint> CheckpointStore::load() const {
  fs::path path = folder_ / manifest_name;
  if (!fs::exists(path)) {
    if (fs::exists(folder_ / marker_name)) fail_damaged(path, "it is missing");
    return std::nullopt;
  }
  Descriptor file = Descriptor::open(path, O_RDONLY);
  std::string bytes = file.read_at(0, file.size());
  try {
    return decode_manifest(bytes);
  } catch (const Failure& failure) {
    fail_damaged(path, failure.what());
  }
}

Checkpoint CheckpointStore::start_fresh() {
  bool used_before = fs::remove(folder_ / manifest_name) || fs::exists(folder_ / marker_name);
  if (used_before) fs::remove_all(folder_ / steps_name);
  Checkpoint checkpoint = fresh_checkpoint();
  write(checkpoint);
  Descriptor::open(folder_ / marker_name, O_WRONLY | O_CREAT, private_file);
  return checkpoint;
}

std::uint64_t CheckpointStore::write(Checkpoint& checkpoint) {
  std::uint64_t written = 0;
  for (auto& [name, step] : checkpoint.steps) {
    for (SavedPart& part : step.parts) {
      if (part.recent_bytes() <= most_recent_bytes) continue;
      written += part.recent_bytes();
      if (part.file == 0) part.file = ++last_file_;
      flush(part);
    }
  }
  std::string manifest = encode_manifest(checkpoint);
  replace_file(folder_ / manifest_name, manifest, private_file);
  prune(checkpoint);
  return written + manifest.size();
}

void CheckpointStore::prune(const Checkpoint& checkpoint) const {
  std::set<std::uint64_t> unused = chain_files_in(folder_);
  unused.erase(reserved_file_);
  for (const auto& [name, step] : checkpoint.steps) {
    for (const SavedPart& part : step.parts) unused.erase(part.file);
  }
  for (std::uint64_t file : unused) fs::remove(chain_path(file));
}

std::vector<std::string> CheckpointStore::read_file(const SavedPart& part, std::uint64_t from) const {
  std::vector<std::string> saves;
  if (part.file == 0) return saves;
  fs::path path = chain_path(part.file);
  if (!fs::exists(path)) fail_damaged(path, "it is missing");
  Descriptor file = Descriptor::open(path, O_RDONLY);
  if (file.size() < part.file_bytes) fail_damaged(path, "it is cut short");
  try {
    while (from < part.file_bytes) {
      RecordHeader header =
          RecordHeader::parse(file.read_at(from, RecordHeader::bytes), part.file_bytes - from);
      saves.push_back(file.read_at(from + RecordHeader::bytes, header.size));
      header.verify(saves.back());
      from += RecordHeader::bytes + header.size;
    }
  } catch (const Failure& failure) {
    fail_damaged(path, failure.what());
  }
  return saves;
}

std::uint64_t CheckpointStore::reserve_file() { return reserved_file_ = ++last_file_; }

void CheckpointStore::flush(SavedPart& part) const {
  Descriptor file = Descriptor::open(chain_path(part.file), O_WRONLY | O_CREAT, private_file);
  bool is_new = part.file_bytes == 0;
  for (const std::string& save : part.recent) {
    file.write_at(part.file_bytes, RecordHeader::encode(save));
    file.write_at(part.file_bytes + RecordHeader::bytes, save);
    part.file_bytes += RecordHeader::bytes + save.size();
  }
  part.recent.clear();
  file.sync();
  if (is_new) sync_folder(folder_);
}

fs::path CheckpointStore::chain_path(std::uint64_t file) const {
  return folder_ / fmt::format("{}{}", chain_prefix, file);
}

fs::path step_folder(const fs::path& state_dir, const std::string& step) {
  std::string name;
  for (unsigned char c : step) {
    bool plain = c < 128 && (std::isalnum(c) != 0 || c == '_' || c == '-');
    name += plain ? std::string(1, static_cast<char>(c)) : fmt::format("%{:02X}", c);
  }
  return state_dir / steps_name / name;
}

void remove_other_step_folders(const Plan& plan) {
  std::set<fs::path> wanted;
  for (const Step& step : plan.steps) wanted.insert(step_folder(*plan.state_dir, step.name));
  // Another node on the same machine may be doing the same.
  std::error_code already_gone;
  for (const fs::directory_entry& entry :
       fs::directory_iterator(*plan.state_dir / steps_name, already_gone)) {
    if (!wanted.contains(entry.path()) && fs::exists(*plan.state_dir / marker_name))
      fs::remove_all(entry, already_gone);
  }
}

}  // namespace weir
