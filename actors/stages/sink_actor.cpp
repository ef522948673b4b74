// Hosts a sink, on a thread of its own. It keeps every row until the sink has made it safe. If the sink is
// abandoned, those rows and all that follow go into the checkpoint, and the next run's sink gets them first.
#include <condition_variable>
#include <utility>

#include "actors/stages/stage_actor.hpp"
#include "runtime/state/codec.hpp"

namespace weir::actors {
namespace {

constexpr std::size_t most_uncommitted_bytes = 32 << 20;
constexpr std::size_t most_unflushed_bytes = 4 << 20;
constexpr Micros pause_between_idle_flushes = 100 * millisecond;
constexpr auto pause_between_opens = std::chrono::seconds(1);

class SinkActor final : public StageActor {
 public:
  explicit SinkActor(Seat seat) : StageActor(std::move(seat)), progress_(holding().progress) {
    progress_.fields = step().input.fields;
  }
  ~SinkActor() override { meter().set_trouble(nullptr); }

 private:
  bool durable() const { return run().plan->state_dir.has_value(); }

  /// Makes one blocking call, unless the sink has been abandoned.
  template <class Call>
  void attempt(Call call) {
    if (abandoned_) return;
    holding().blocked_since = steady_now();
    try {
      call(holding().abandon.get_token());
    } catch (const Abandoned&) {
      abandoned_ = true;
      if (holding().sink) {
        for (const BatchPtr& batch : holding().sink->held()) unsafe_.add(batch);
      }
      close();
      for (const BatchPtr& batch : std::exchange(unflushed_, {})) unsafe_.add(batch);
    }
    holding().blocked_since = 0;
  }

  void close() {
    if (holding().sink && holding().used) progress_.position = holding().sink->saved();
    meter().set_trouble(nullptr);
    holding().sink.reset();
    holding().used = false;
  }

  void start() override {
    attempt([&](const std::stop_token& stop) {
      if (!holding().sink) open(stop);
      Sink& sink = *holding().sink;
      meter().set_trouble([&sink, plan = run().plan] { return plan->redact(sink.trouble()); });
      encoder_ = sink.make_encoder();
      keeps_until_commit_ = durable() && sink.delivery() == Delivery::on_commit;
      if (!holding().used) sink.begin(progress_.position, stop);
      holding().used = true;
    });
    while (!progress_.unsent.empty() && progress_.unsent.front().epoch != 0 && !abandoned_) commit_again();
  }

  /// A sink that was working before must not fail the job by being down at the moment of a reload.
  void open(const std::stop_token& stop) {
    for (bool said = false; !holding().sink; said = true) {
      try {
        holding().sink = open_sink(run().context_for(stage()), progress_.position);
      } catch (const Unreachable& failure) {
        std::string cause = run().plan->redact(failure.what());
        if (!said) run().connectors.log(Severity::warning, step().name, cause + "; trying again");
        meter().set_trouble([cause] { return cause; });
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any().wait_for(lock, stop, pause_between_opens, [] { return false; });
        if (stop.stop_requested()) throw Abandoned{};
      }
    }
  }

  /// Repeats the oldest commit that an earlier run may not have finished.
  void commit_again() {
    const UnsentRows& rows = progress_.unsent.front();
    attempt([&](const std::stop_token& stop) {
      for (const std::string& bytes : rows.batches) write_to_sink(Reader(bytes).get_batch(), nullptr, stop);
      holding().sink->flush(stop);
      if (keeps_until_commit_) {
        holding().sink->prepare(rows.epoch, Cut::checkpoint, stop);
        holding().sink->commit(rows.epoch, stop);
      }
      progress_.unsent.pop_front();
    });
  }

  void work() override {
    if ((prepared_ && waits_for_commit_) || ended_) return;
    while (!abandoned_ && !progress_.unsent.empty()) {
      UnsentRows rows = std::move(progress_.unsent.front());
      progress_.unsent.pop_front();
      for (const std::string& bytes : rows.batches) write(Reader(bytes).get_batch(), nullptr);
    }
    bool wrote = false;
    while (!barrier_) {
      std::optional<Parcel> parcel = inbox().next();
      if (!parcel) break;
      barrier_ = parcel->barrier;
      if (barrier_) break;
      meter().set_watermark(parcel->progress.watermark);
      if (rows_in(parcel->batch) == 0) continue;
      meter().count(parcel->batch->rows(), 0);
      write(parcel->batch, parcel->encoded);
      wrote = true;
    }
    if (barrier_ && !prepared_) {
      prepare(*std::exchange(barrier_, nullptr));
      return work();
    }
    // Rows that are already in the mailbox come before this Wake, and join the same flush.
    if (wrote) return send(self(), Wake{});
    flush();
    if (holds_rows()) wake_at(run().now() + pause_between_idle_flushes);
    keep_time();
  }

  bool holds_rows() const { return !abandoned_ && !holding().sink->held().empty(); }

  void keep_time() {
    std::optional<Micros> timer =
        abandoned_ || wants_checkpoint_ ? std::nullopt : holding().sink->next_timer();
    if (!timer) return;
    if (*timer <= run().now()) {
      attempt([&](const std::stop_token& stop) { holding().sink->flush(stop); });
      want_checkpoint();
    }
    wake_at(*timer);
  }

  void want_checkpoint() {
    if (durable() && !std::exchange(wants_checkpoint_, true)) run().report(CheckpointWanted{});
  }

  void write_to_sink(const BatchPtr& batch, const BufferPtr& encoded, const std::stop_token& stop) {
    holding().sink->write(batch, encoded || !encoder_ ? encoded : encoder_->encode(*batch), stop);
  }

  void write(const BatchPtr& batch, const BufferPtr& encoded) {
    if (abandoned_) return unsafe_.add(batch);
    unflushed_.push_back(batch);
    attempt([&](const std::stop_token& stop) { write_to_sink(batch, encoded, stop); });
    unflushed_bytes_ += std::max<std::size_t>(estimate_bytes(*batch), least_parcel_cost / 4);
    if (unflushed_bytes_ >= most_unflushed_bytes) flush();
  }

  void flush() {
    if (!unflushed_.empty() || holds_rows())
      attempt([&](const std::stop_token& stop) { holding().sink->flush(stop); });
    for (const BatchPtr& batch : std::exchange(unflushed_, {})) {
      meter().count(0, batch->rows());
      if (!keeps_until_commit_) continue;
      unsafe_.add(batch);
      uncommitted_bytes_ += unsafe_.batches.back().size();
    }
    unflushed_bytes_ = 0;
    if (uncommitted_bytes_ >= most_uncommitted_bytes) want_checkpoint();
  }

  void prepare(const Barrier& barrier) {
    flush();
    prepared_ = barrier;
    // Until a run's first checkpoint is durable, a later run would not know the files as this job's.
    waits_for_commit_ = std::exchange(first_barrier_, false) || barrier.cut != Cut::checkpoint ||
                        (!abandoned_ && holding().sink->publishes_at_commit());
    bool goes_on = barrier.cut == Cut::checkpoint || barrier.kept.contains(step().name);
    closes_ = !goes_on;
    commits_ = durable() || closes_;
    if (commits_) {
      Cut cut = goes_on ? Cut::checkpoint : barrier.cut;
      attempt([&](const std::stop_token& stop) { holding().sink->prepare(barrier.epoch, cut, stop); });
    }
    Micros began = steady_now();
    if (!abandoned_) {
      progress_.position = holding().sink->saved();
      unsafe_.epoch = barrier.epoch;
    }
    if (!unsafe_.batches.empty()) progress_.unsent.push_back(std::move(unsafe_));
    unsafe_ = {};
    uncommitted_bytes_ = 0;
    wants_checkpoint_ = false;
    std::optional<SavedState> state;
    if (must_save(barrier)) state = SavedState{.bytes = progress_.encode()};
    report_saved(barrier, std::move(state), began);
  }

  void obey(Order& order) override {
    if (!std::holds_alternative<Commit>(order.body) || !prepared_) return;
    Barrier barrier = *std::exchange(prepared_, std::nullopt);
    Committed committed{barrier.epoch, step().name};
    if (commits_) attempt([&](const std::stop_token& stop) { holding().sink->commit(barrier.epoch, stop); });
    if (!abandoned_ && !progress_.unsent.empty()) {
      progress_.unsent.clear();
      if (barrier.cut != Cut::checkpoint) committed.state = progress_.encode();
    }
    if (closes_) close();
    ended_ = barrier.cut != Cut::checkpoint;
    run().report(std::move(committed));
  }

  SinkProgress& progress_;
  std::unique_ptr<Encoder> encoder_;
  bool keeps_until_commit_ = false;
  bool abandoned_ = false;

  std::vector<BatchPtr> unflushed_;
  std::size_t unflushed_bytes_ = 0;
  /// This epoch's rows that wait for its commit, or that came after the sink was abandoned.
  UnsentRows unsafe_;
  std::size_t uncommitted_bytes_ = 0;
  bool wants_checkpoint_ = false;

  /// It has arrived, and waits for the commit of the one before.
  BarrierPtr barrier_;
  bool first_barrier_ = true;
  bool waits_for_commit_ = false;
  std::optional<Barrier> prepared_;
  bool commits_ = false;
  bool closes_ = false;
  bool ended_ = false;
};

}  // namespace

std::unique_ptr<Actor> make_sink_actor(Seat seat) { return std::make_unique<SinkActor>(std::move(seat)); }

}  // namespace weir::actors
