// Rows wait in a spool, and go to the server in one transaction that can be repeated from its start. With
// checkpoints that happens at each commit, and the transaction records the epoch, so that it counts once.
// Without them it happens at each flush of a live job, and at the end of a bounded one.
#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>
#include <xxhash.h>

#include <cstdlib>

#include "dsl/limits.hpp"
#include "runtime/connectors/postgres/table.hpp"
#include "runtime/connectors/sinks/outage.hpp"
#include "runtime/connectors/sinks/sinks.hpp"
#include "runtime/descriptor.hpp"

namespace weir {
namespace {

constexpr std::size_t chunk_bytes = 16 * limits::mebibyte;

/// Chunks of whole tuples. All but the last are in a temporary file.
class Spool {
 public:
  bool empty() const { return chunk_ends_.empty() && recent_.empty(); }

  void add(std::string_view tuples) {
    if (recent_.size() + tuples.size() > chunk_bytes && !recent_.empty()) spill();
    recent_.append(tuples);
  }

  void for_each_chunk(const std::function<void(std::string_view)>& take) const {
    std::uint64_t start = 0;
    for (std::uint64_t end : chunk_ends_) {
      take(file_.read_at(start, end - start));
      start = end;
    }
    take(recent_.view());
  }

  void clear() {
    file_ = Descriptor();
    chunk_ends_.clear();
    recent_.clear();
  }

 private:
  void spill() {
    if (!file_) {
      std::string path = std::filesystem::temp_directory_path() / "weir-rows-XXXXXX";
      int descriptor = ::mkostemp(path.data(), O_CLOEXEC);
      if (descriptor < 0) fail_on_file("create", path);
      file_ = Descriptor(descriptor, path);
      ::unlink(path.c_str());
    }
    std::uint64_t start = chunk_ends_.empty() ? 0 : chunk_ends_.back();
    file_.write_at(start, recent_.view());
    chunk_ends_.push_back(start + recent_.size());
    recent_.clear();
  }

  Descriptor file_;
  std::vector<std::uint64_t> chunk_ends_;
  Buffer recent_;
};

/// The same for every writer of this step, in this run or another of its lineage.
std::string application_name(const ConnectorContext& context) {
  std::string writer = context.lineage + '/' + context.step->name;
  return fmt::format("weir {:016x}", XXH3_64bits(writer.data(), writer.size()));
}

void wait_briefly(int descriptor, short events) {
  if (!wait_for(descriptor, events, connect_patience, {})) throw Unreachable("PostgreSQL is not answering");
}

class PostgresSink final : public Sink {
 public:
  explicit PostgresSink(const ConnectorContext& context)
      : context_(context), outage_(context), url_(sink_of(context).settings.text("url")) {
    try {
      session_.emplace(url_, application_name(context), wait_briefly, std::stop_token());
    } catch (const Unreachable& down) {
      if (PostgresSession::is_up(url_)) throw Failure(down.what());
      throw;
    }
    // A rehearsal finds what would fail, and leaves no trace.
    session_->run("BEGIN");
    PostgresTable rehearsal(*session_, context_);
    // Not under its own lineage, whose row a frozen writer may have locked.
    if (context.state_dir) rehearsal.claim(*session_, "", 0);
    session_->run("ROLLBACK");
  }

  Delivery delivery() const override { return context_.state_dir ? Delivery::on_commit : Delivery::on_flush; }
  bool publishes_at_commit() const override { return true; }
  std::unique_ptr<Encoder> make_encoder() const override {
    return make_tuple_encoder(TupleShape(*context_.step));
  }

  void begin(const Saved&, std::stop_token stop) override {
    if (!is_all_or_nothing(context_)) with_table(stop, [] {});
  }
  void write(const BatchPtr& batch, const BufferPtr& encoded, std::stop_token) override {
    if (rows_in(batch) > 0) spool_.add(encoded->view());
  }
  void flush(std::stop_token stop) override {
    if (!context_.state_dir && !is_all_or_nothing(context_) && !spool_.empty()) apply(0, stop);
  }
  void prepare(Epoch, Cut cut, std::stop_token) override { ending_ = cut != Cut::checkpoint; }
  std::string saved() const override { return {}; }
  void commit(Epoch epoch, std::stop_token stop) override {
    try {
      if (is_all_or_nothing(context_) ? ending_ : !spool_.empty()) apply(epoch, stop);
    } catch (const Abandoned&) {
      // Only the spool has these rows, so the job must not go on without them.
      if (is_all_or_nothing(context_)) throw Failure("gave up waiting for PostgreSQL to take the rows");
      throw;
    }
  }
  std::string trouble() const override { return outage_.cause(); }

 private:
  /// Runs `work` with a session whose table is ready, again and again until it gets through.
  void with_table(const std::stop_token& stop, const std::function<void()>& work) {
    auto wait = [this, stop](int descriptor, short events) {
      outage_.wait(descriptor, events, "PostgreSQL is taking long over the rows", stop);
    };
    outage_.retry(stop, [&] {
      try {
        if (!session_) session_.emplace(url_, application_name(context_), wait, stop);
        session_->set_wait(wait);
        if (!table_) set_up();
        work();
      } catch (...) {
        session_.reset();
        table_.reset();
        throw;
      }
    });
  }

  void set_up() {
    // An earlier writer that froze or was cut off in mid-transaction would hold its locks for hours.
    session_->run(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = $1 AND usename = "
        "session_user "
        "AND datname = current_database() AND pid <> pg_backend_pid() AND xact_start IS NOT NULL",
        {application_name(context_)});
    session_->run("BEGIN");
    table_.emplace(*session_, context_);
    session_->run("COMMIT");
  }

  void apply(Epoch epoch, const std::stop_token& stop) {
    with_table(stop, [&] {
      session_->run("BEGIN ISOLATION LEVEL READ COMMITTED");
      // The rows are forgotten after this, so the commit must survive a crash of the server.
      session_->run(
          "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = "
          "'off'");
      if (!context_.state_dir || table_->claim(*session_, context_.lineage, epoch)) {
        spool_.for_each_chunk([&](std::string_view tuples) { table_->apply(*session_, tuples); });
      }
      session_->run("COMMIT");
    });
    spool_.clear();
  }

  ConnectorContext context_;
  Outage outage_;
  std::string url_;
  std::optional<PostgresSession> session_;
  std::optional<PostgresTable> table_;
  Spool spool_;
  bool ending_ = false;
};

}  // namespace

std::unique_ptr<Sink> open_postgres_sink(const ConnectorContext& context, const Saved&) {
  return std::make_unique<PostgresSink>(context);
}

}  // namespace weir
