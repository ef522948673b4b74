// A `file` source with `follow`. One thread reads a block at a time, from whichever file has unread input
// and the least watermark. A file is known by its inode and fingerprint, not its name, so rotation by
// renaming or by copying and truncating neither loses a row nor repeats one.
#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <atomic>
#include <list>
#include <map>
#include <set>
#include <thread>

#include "runtime/connectors/sources/doorbell.hpp"
#include "runtime/connectors/sources/file_watcher.hpp"
#include "runtime/connectors/sources/followed_partitions.hpp"
#include "runtime/connectors/sources/inbox.hpp"
#include "runtime/connectors/sources/moved_files.hpp"

namespace weir {
namespace {

using namespace std::chrono_literals;
using Moment = std::chrono::steady_clock::time_point;
using Unclaimed = std::map<FileIdentity, const FoundFile*>;

constexpr std::size_t most_open_files = 128;
/// A writer may go on with a file for this long after it has been renamed or deleted.
constexpr auto rotation_grace = 5s;

Moment now() { return std::chrono::steady_clock::now(); }

struct Tail {
  Tail(std::uint64_t its_number, FoundFile file, const FilePosition& position)
      : number(its_number),
        reader(std::move(file), position),
        accepted(std::make_shared<FilePosition>(position)) {}

  /// Older files have lower numbers.
  std::uint64_t number;
  FollowedFile reader;
  /// Belongs to the source's thread.
  FilePositionPtr accepted;
  /// Null if another share reads this file.
  FollowedPartitions::PartitionPtr partition;
  /// `path` no longer names the file. Since then or its last growth.
  std::optional<Moment> rotated;
};

class FollowedFiles final : public Connector {
 public:
  FollowedFiles(const SetupPtr& setup, SavedPositions saved)
      : Connector(setup), pattern_(setup->settings().text("path")), inbox_(*this), watcher_(pattern_) {
    if (std::string name = name_of_file(*setup, pattern_);
        name.find_first_of("*?[") == std::string::npos && is_mine(name)) {
      if (!FoundFile::at(pattern_) &&
          !std::filesystem::is_directory(std::filesystem::path(pattern_).parent_path())) {
        fail_on_file("follow", pattern_);
      }
      // A single file holds the watermark even while it is missing.
      partitions_.join(name);
    }
    for (const FilePositionPtr& position : restore_file_positions(saved)) {
      Tail& tail =
          add({.path = path_of_file(*setup, position->origin.name), .inode = position->inode}, *position);
      if (tail.partition) positions_[tail.number] = tail.accepted;
    }
    scan();
    if (tails_.empty()) setup->log(Severity::warning, fmt::format("waiting for {} to appear", pattern_));
    inbox_.on_room([this] { doorbell_.ring(); });
  }

  ~FollowedFiles() override {
    stopping_ = true;
    doorbell_.ring();
    if (thread_.joinable()) thread_.join();
  }

  std::vector<std::string> partitions() const override { return partitions_.names(); }

  void start() override {
    thread_ = std::thread([this] {
      try {
        run();
      } catch (const std::exception& error) {
        inbox_.push(Piece::failure(error.what()));
      }
    });
  }

  std::optional<Piece> poll() override { return inbox_.pop(); }

  bool has_unread(const std::string& name) const override {
    return partitions_.has_unread(name) || inbox_.holds(name);
  }

  void drain() override {
    drain_asked_ = true;
    doorbell_.ring();
  }

  std::string save(Epoch /*epoch*/) override {
    std::vector<const FilePosition*> all;
    for (const auto& [number, position] : positions_) all.push_back(position.get());
    return save_file_positions(all);
  }

 private:
  void run() {
    while (!stopping_) {
      if (drain_asked_ && !draining_) begin_drain();
      if (!draining_) notice_changes();
      if (draining_ && !partitions_.any_waiting()) return inbox_.push(Piece::end_of_input());
      if (partitions_.any_waiting() && !inbox_.full()) {
        read(tails_.at(partitions_.take_lagging()));
      } else if (draining_) {
        doorbell_.wait();
      } else {
        auto pause = std::chrono::ceil<std::chrono::milliseconds>(next_scan_ - now());
        doorbell_.wait(watcher_.descriptor(), std::max(pause, 0ms));
      }
    }
  }

  void begin_drain() {
    scan();
    draining_ = true;
    for (auto& [number, tail] : tails_) {
      if (!tail.rotated) tail.reader.stop_at_present_size();
      if (!tail.reader.position().finished) enqueue(tail);
    }
  }

  void notice_changes() {
    FileWatcher::Changes changes = watcher_.take_changes();
    for (std::uint64_t number : changes.written) enqueue(tails_.at(number));
    // A rotated file's last line is complete once its successor grows, and must come first.
    if (!changes.written.empty()) {
      for (std::uint64_t number : rotated_) enqueue(tails_.at(number));
    }
    if (changes.names_changed) next_scan_ = std::min(next_scan_, earliest_scan_);
    if (now() >= next_scan_) scan();
  }

  /// Matches the files that there are now with those that are being read.
  void scan() {
    Moment began = now();
    for (const std::string& folder : expand_glob(std::filesystem::path(pattern_).parent_path()))
      watcher_.watch_folder(folder);
    std::vector<FoundFile> files = find_files(pattern_);
    Unclaimed unclaimed;
    for (const FoundFile& file : files) {
      if (file.regular) unclaimed.emplace(identity_of(file), &file);
    }
    MovedFiles moved = look_for_moved_files();
    for (auto next = tails_.begin(); next != tails_.end();) match((next++)->second, unclaimed, moved);

    for (const FoundFile& file : files) {
      if (unclaimed.erase(identity_of(file)) == 0) continue;
      std::string name = name_of_file(*setup(), file.path);
      Tail& tail = add(file, {.origin = {name}, .partition = name, .inode = file.inode});
      watch(tail);
      if (draining_) tail.reader.stop_at_present_size();
      if (tail.partition) hand_over(tail, {});
      enqueue(tail);
    }
    // However many files there are, looking takes a fifth of a core at most, and next to nothing when idle.
    auto took = now() - began;
    earliest_scan_ = now() + 4 * took;
    next_scan_ = now() + std::max<Moment::duration>(1s, 300 * took);
  }

  void match(Tail& tail, Unclaimed& unclaimed, MovedFiles& moved) {
    FollowedFile& reader = tail.reader;
    if (!unclaimed.contains(identity_of(reader.file())) &&
        (!reader.is_open() || (!tail.rotated && reader.used_up()))) {
      if (!relocate(tail, moved) && !reader.is_open()) return lose(tail);
    }
    if (auto found = unclaimed.extract(identity_of(reader.file()))) {
      const FoundFile& file = *found.mapped();
      bool changed =
          file.size != reader.position().fingerprint.length || file.modified != reader.position().modified;
      reader.update(*setup(), file);
      tail.rotated.reset();
      rotated_.erase(tail.number);
      if (changed || (!reader.caught_up() && !reader.position().finished)) enqueue(tail);
    } else if (tail.partition) {
      if (!tail.rotated) tail.rotated = now();
      rotated_.insert(tail.number);
      enqueue(tail);
    } else {
      tails_.erase(tail.number);
    }
  }

  MovedFiles look_for_moved_files() const {
    std::set<FileIdentity> being_read;
    for (const auto& [number, tail] : tails_) being_read.insert(identity_of(tail.reader.file()));
    return MovedFiles(std::move(being_read));
  }

  bool relocate(Tail& tail, MovedFiles& moved) {
    std::optional<FoundFile> found = moved.claim_for(tail.reader);
    if (!found) return false;
    tail.reader.update(*setup(), *found);
    watch(tail);
    return true;
  }

  Tail& add(FoundFile file, const FilePosition& position) {
    Tail& tail = tails_.try_emplace(next_number_, next_number_, std::move(file), position).first->second;
    ++next_number_;
    if (is_mine(position.partition)) tail.partition = partitions_.join(position.partition);
    return tail;
  }

  bool is_mine(const std::string& partition) const {
    SetupPtr current = setup();
    return XXH3_64bits(partition.data(), partition.size()) % current->context.shares ==
           current->context.share;
  }

  void watch(const Tail& tail) {
    if (tail.partition) watcher_.watch_file(tail.number, tail.reader.file().path);
  }

  void enqueue(const Tail& tail) {
    if (tail.partition) partitions_.enqueue(tail.number, tail.partition);
  }

  void read(Tail& tail) {
    FollowedFile& reader = tail.reader;
    const std::uint64_t length_before = reader.position().fingerprint.length;
    const FollowedPartitions::PartitionPtr partition = tail.partition;
    bool replaced = false;
    try {
      keep_open(tail);
      if (std::optional<Records> records = reader.read(*setup())) {
        bool grew = reader.position().fingerprint.length > length_before;
        if (tail.rotated && grew) tail.rotated = now();
        if (grew || !records->empty() || !tail.rotated) hand_over(tail, std::move(*records));
        after_read(tail);
      } else {
        recover(tail);
        replaced = true;
      }
    } catch (const Failure& failure) {
      hand_over(tail, {.fault = failure.what()});
      stopping_ = true;
    }
    if (replaced) scan();
    --partition->files_with_unread_input;
  }

  void after_read(Tail& tail) {
    FollowedFile& reader = tail.reader;
    if (!reader.caught_up()) return enqueue(tail);
    if (tail.rotated &&
        (draining_ || now() > *tail.rotated + rotation_grace ||
         (reader.has_unfinished_record() && successor_of(tail).value_or(FoundFile{}).size > 0))) {
      return remove(tail, reader.finish());
    }
    if (draining_) hand_over(tail, reader.abandon());
  }

  std::optional<FoundFile> successor_of(const Tail& tail) const {
    return FoundFile::at(path_of_file(*setup(), tail.reader.position().partition));
  }

  /// The file was truncated or replaced. What it had beyond the position may live on in a copy.
  void recover(Tail& tail) {
    MovedFiles moved = look_for_moved_files();
    relocate(tail, moved) ? enqueue(tail) : lose(tail);
  }

  void lose(Tail& tail) {
    const FilePosition& position = tail.reader.position();
    bool replaced = FoundFile::at(tail.reader.file().path).has_value();
    if (tail.partition && (replaced ? position.fingerprint.length > 0 : !position.finished)) {
      setup()->log(
          Severity::warning,
          fmt::format(fmt::runtime(replaced ? "{} was truncated or replaced, and is read from its start"
                                            : "{} was removed before it had been read to its end"),
                      position.origin.name));
    }
    remove(tail, tail.reader.abandon());
  }

  void remove(Tail& tail, Records last) {
    const std::uint64_t number = tail.number;
    if (tail.partition) {
      partitions_.withdraw(number);
      Piece piece = Piece::of(std::move(last), tail.reader.position().partition, origin_of(tail.accepted));
      piece.accepted = [this, number](const Piece&, Micros) { positions_.erase(number); };
      if (--tail.partition->files == 0 && !successor_of(tail)) {
        piece.ends = Piece::Ends::partition;
        partitions_.close(piece.partition);
      }
      inbox_.push(std::move(piece));
    }
    watcher_.unwatch(number);
    rotated_.erase(number);
    open_files_.remove(number);
    tails_.erase(number);
  }

  void hand_over(const Tail& tail, Records records) {
    const FilePosition& position = tail.reader.position();
    Piece piece = Piece::of(std::move(records), position.partition, origin_of(tail.accepted));
    piece.opened = {position.partition};
    piece.accepted = [this, number = tail.number, accepted = tail.accepted, partition = tail.partition,
                      position](const Piece&, Micros watermark) {
      std::uint64_t line = accepted->origin.line;
      *accepted = position;
      accepted->origin.line = line;
      positions_[number] = accepted;
      partition->watermark = watermark;
    };
    inbox_.push(std::move(piece));
  }

  /// Closes the file that has gone longest unread. A rotated one might not be found again.
  void keep_open(const Tail& tail) {
    open_files_.remove(tail.number);
    if (open_files_.size() >= most_open_files) {
      auto oldest = std::find_if(open_files_.begin(), open_files_.end(),
                                 [this](std::uint64_t number) { return !rotated_.contains(number); });
      if (oldest != open_files_.end()) {
        tails_.at(*oldest).reader.close();
        open_files_.erase(oldest);
      }
    }
    open_files_.push_back(tail.number);
  }

  const std::string pattern_;
  Doorbell doorbell_;
  Inbox inbox_;
  std::atomic<bool> drain_asked_ = false;
  std::atomic<bool> stopping_ = false;
  FollowedPartitions partitions_;

  /// Of the source's thread, by Tail::number.
  std::map<std::uint64_t, FilePositionPtr> positions_;

  // Of the reading thread.
  FileWatcher watcher_;
  std::map<std::uint64_t, Tail> tails_;
  std::uint64_t next_number_ = 0;
  std::set<std::uint64_t> rotated_;
  std::list<std::uint64_t> open_files_;
  Moment earliest_scan_;
  Moment next_scan_;
  bool draining_ = false;
  std::thread thread_;
};

}  // namespace

ConnectorPtr open_followed_files(const SetupPtr& setup, SavedPositions saved) {
  std::optional<FoundFile> file = FoundFile::at(setup->settings().text("path"));
  if (file && !file->regular) return open_followed_pipe(setup, saved);
  return std::make_unique<FollowedFiles>(setup, saved);
}

}  // namespace weir
