// A folder of numbered parts. A part is written under a hidden name, and gets its own only when it is whole
// and no crash can take its rows back, so a reader of the folder never sees a row twice.
#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <charconv>

#include "runtime/connectors/sinks/output_paths.hpp"
#include "runtime/connectors/sinks/text_sink.hpp"
#include "runtime/formats/row_printer.hpp"

namespace weir {
namespace {

namespace fs = std::filesystem;

std::string_view extension_of(Format format) {
  return format == Format::json ? "jsonl" : format == Format::table ? "txt" : "csv";
}

struct Part {
  fs::path path;
  std::uint64_t number = 0;
  bool hidden = false;
};

/// ".part-00000001.csv.open" is hidden, and becomes "part-00000001.csv".
std::optional<Part> as_part(const fs::path& path) {
  const std::string whole = path.filename();
  std::string_view name = whole;
  Part part{path, 0, name.starts_with('.') && name.ends_with(".open")};
  if (part.hidden) name = name.substr(1, name.size() - std::string_view("..open").size());
  if (!name.starts_with("part-")) return std::nullopt;
  std::from_chars(name.data() + std::string_view("part-").size(), name.data() + name.size(), part.number);
  for (Format format : {Format::csv, Format::json, Format::table}) {
    if (name == fmt::format("part-{:08}.{}", part.number, extension_of(format))) return part;
  }
  return std::nullopt;
}

std::vector<Part> parts_in(const fs::path& folder) {
  std::vector<Part> parts;
  std::error_code missing;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, missing)) {
    if (std::optional<Part> part = as_part(entry.path())) parts.push_back(*part);
  }
  return parts;
}

void reveal(const fs::path& hidden) {
  move_file(hidden, hidden.parent_path() / hidden.stem().native().substr(1));
}

void remove_file(const fs::path& path) {
  if (::unlink(path.c_str()) != 0 && errno != ENOENT) fail_on_file("remove", path);
}

/// Parts below `number` are whole. That one has `size` bytes, and is not there if it has none.
struct Progress {
  std::uint64_t number = 1;
  std::uint64_t size = 0;
};

class PartsSink final : public TextSink {
 public:
  PartsSink(const ConnectorContext& context, const Saved& saved)
      : TextSink(context),
        folder_((fs::path(sink_of(context).settings.text("path")) / "").lexically_normal().parent_path()),
        job_folder_(context.step.plan->text.path.parent_path()),
        roll_size_(static_cast<std::uint64_t>(sink_of(context).settings.number("roll.size"))),
        roll_every_(sink_of(context).settings.number("roll.every")) {
    writable_folder_above(folder_ / "part");
    std::optional<Reader> reader = read_saved(saved, "parts");
    if (!reader || folder_of(*reader) != folder_) refuse_unknown_parts(saved);
  }

  ~PartsSink() override {
    if (context().state_dir) return;
    // No later run will publish them.
    if (file_) whole_.push_back(open_path());
    for (const fs::path& path : whole_) ::unlink(path.c_str());
  }

  bool publishes_at_commit() const override { return true; }

  // Layout: the folder from the job's own, Progress (two u64), and the columns.
  std::string saved() const override {
    Writer writer = start_saved("parts");
    writer.put_text(folder_.lexically_proximate(job_folder_).native());
    writer.put(flushed_);
    save_columns(writer);
    return writer.take();
  }

  void begin(const Saved& saved, std::stop_token) override {
    bool resumed = false;
    if (std::optional<Reader> reader = read_saved(saved, "parts")) {
      fs::path folder = folder_of(*reader);
      auto progress = reader->get<Progress>();
      recover(folder, progress);
      resumed = folder == folder_;
      if (resumed) written_.number = progress.number + (progress.size > 0 ? 1 : 0);
      restore_columns(*reader);
    }
    if (!resumed) start_anew(saved);
    make_folders(folder_);
    flushed_ = written_;
  }

  void flush(std::stop_token stop) override {
    TextSink::flush(stop);
    close_part_if_old();
    flushed_ = written_;
  }

  void prepare(Epoch epoch, Cut cut, std::stop_token stop) override {
    TextSink::prepare(epoch, cut, stop);
    ending_ = cut != Cut::checkpoint;
    // An output with no rows still has its header.
    if (cut == Cut::finish && written_.number == 1 && !file_) open_part();
    if (ending_ && file_) close_part();
    close_part_if_old();
    flushed_ = written_;
    if (!context().state_dir) return;
    if (file_) file_.sync();
    if (std::exchange(names_unsynced_, false)) sync_folder(folder_);
  }

  void commit(Epoch, std::stop_token) override {
    if (is_all_or_nothing(context()) && !ending_) return;
    for (const fs::path& path : std::exchange(replaced_, {})) remove_file(path);
    publish();
  }

  std::optional<Micros> next_timer() const override {
    if (!file_ || roll_every_ == 0) return std::nullopt;
    return opened_at_ + roll_every_;
  }

 private:
  fs::path folder_of(Reader& reader) const {
    return (job_folder_ / reader.get_text() / "").lexically_normal().parent_path();
  }

  fs::path open_path() const {
    return folder_ / fmt::format(".part-{:08}.{}.open", written_.number, extension_of(format()));
  }

  void refuse_unknown_parts(const Saved& saved) const {
    if (!context().state_dir || (context().fresh && !saved) || parts_in(folder_).empty()) return;
    throw Failure(
        fmt::format("{} holds parts that this job's checkpoint does not know; move them away, or run with "
                    "--fresh to remove them and discard all saved state",
                    folder_.string()));
  }

  /// Publishes what the checkpoint covers, and removes what will be written again.
  static void recover(const fs::path& folder, Progress progress) {
    for (const Part& part : parts_in(folder)) {
      if (part.number >= progress.number + (progress.size > 0 ? 1 : 0)) {
        remove_file(part.path);
        continue;
      }
      if (part.number == progress.number) {
        if (fs::file_size(part.path) < progress.size) {
          throw Failure(fmt::format("{} is shorter than it was at the checkpoint", part.path.string()));
        }
        Descriptor file = Descriptor::open(part.path, O_WRONLY);
        file.truncate(progress.size);
        file.sync();
      }
      if (part.hidden) reveal(part.path);
    }
  }

  void start_anew(const Saved& saved) {
    refuse_unknown_parts(saved);
    for (const Part& part : parts_in(folder_)) {
      if (context().state_dir || (part.hidden && is_all_or_nothing(context()))) {
        remove_file(part.path);
      } else if (is_all_or_nothing(context())) {
        replaced_.push_back(part.path);
      } else {
        written_.number = std::max(written_.number, part.number + 1);
      }
    }
  }

  void open_part() {
    file_ = Descriptor::open(open_path(), O_WRONLY | O_CREAT | O_EXCL);
    opened_at_ = context().clock->now();
    names_unsynced_ = true;
    append(header());
  }

  void close_part() {
    if (context().state_dir) file_.sync();
    file_ = Descriptor();
    whole_.push_back(open_path());
    written_ = {written_.number + 1, 0};
    if (!context().state_dir && !is_all_or_nothing(context())) publish();
  }

  void close_part_if_old() {
    if (std::optional<Micros> due = next_timer(); due && context().clock->now() >= *due) close_part();
  }

  void publish() {
    for (const fs::path& path : whole_) reveal(path);
    whole_.clear();
  }

  void append(std::string_view text) {
    file_.write_at(written_.size, text);
    written_.size += text.size();
  }

  void put(std::string_view rows, const std::stop_token&) override {
    close_part_if_old();
    while (!rows.empty()) {
      if (!file_) open_part();
      std::uint64_t room = roll_size_ == 0 ? rows.size() : roll_size_ - std::min(roll_size_, written_.size);
      std::size_t size = room >= rows.size() ? rows.size() : size_of_rows_covering(rows, room, format());
      append(rows.substr(0, size));
      rows.remove_prefix(size);
      if (roll_size_ > 0 && written_.size >= roll_size_) close_part();
    }
  }

  fs::path folder_;
  fs::path job_folder_;
  /// Zero for no limit.
  std::uint64_t roll_size_;
  Micros roll_every_;

  Descriptor file_;
  Micros opened_at_ = 0;
  Progress written_;
  Progress flushed_;
  /// Closed, but still hidden.
  std::vector<fs::path> whole_;
  /// An earlier run's parts, which stay until this one has succeeded.
  std::vector<fs::path> replaced_;
  bool names_unsynced_ = false;
  bool ending_ = false;
};

}  // namespace

std::unique_ptr<Sink> open_parts_sink(const ConnectorContext& context, const Saved& saved) {
  return std::make_unique<PartsSink>(context, saved);
}

}  // namespace weir
