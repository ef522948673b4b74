// A source's actor hands chunks to parser actors, and takes them back in the order that they were read.
#include <deque>
#include <utility>

#include "actors/stages/stage_actor.hpp"

namespace weir::actors {
namespace {

/// Below this, two messages cost more than decoding does.
constexpr std::size_t small_chunk_bytes = 32 << 10;
/// Then other actors get a turn.
constexpr int chunks_in_one_turn = 8;

class ParserActor final : public Actor {
 public:
  ParserActor(std::shared_ptr<void> presence, std::shared_ptr<Meter> meter)
      : presence_(std::move(presence)), meter_(std::move(meter)) {}

  void receive(Message& message) override {
    const auto* task = std::get_if<Task>(&message);
    if (task == nullptr) return quit();
    Micros began = steady_now();
    task->run();
    meter_->add_busy(steady_now() - began);
  }

 private:
  std::shared_ptr<void> presence_;
  std::shared_ptr<Meter> meter_;
};

struct Parse {
  std::unique_ptr<Chunk> chunk;
  std::exception_ptr failure;
  std::atomic<bool> done = false;

  void run() {
    try {
      chunk->decode();
    } catch (...) {
      failure = std::current_exception();
    }
    done.store(true, std::memory_order_release);
  }
};

class SourceActor final : public StageActor {
 public:
  explicit SourceActor(Seat seat) : StageActor(std::move(seat)), source_(*holding().source) {
    meter().set(holding().used ? source_.stats() : SourceStats{});
    meter().set(source_.stats());
    meter().set_trouble([&source = source_, plan = run().plan] { return plan->redact(source.trouble()); });
  }

  ~SourceActor() override {
    meter().set_trouble(nullptr);
    source_.set_waker([] {});
    for (const Address& parser : parsers_) send(parser, Halt{});
  }

 private:
  void start() override {
    if (std::exchange(holding().used, true)) source_.reconfigure(run().context_for(stage()));
    source_.set_waker([self = self(), awake = awake_] {
      if (!awake->exchange(true)) send(self, Wake{});
    });
    std::uint32_t workers = workers_on(*run().plan, run().placement, run().here);
    std::size_t team = run().topology.stages.size() + seat().stage;
    for (std::uint32_t i = 0; workers > 1 && i < workers; ++i) {
      auto parser = std::make_unique<ParserActor>(seat().presence, run().meters->add(step().name, team));
      parsers_.push_back(spawn(*run().system, std::move(parser)));
    }
  }

  void obey(Order& order) override {
    std::visit(Overloaded{[&](const Start& start) {
                            if (start.barrier) cut(*start.barrier);
                          },
                          [&](const Barrier& barrier) { cut(barrier); },
                          [&](const Commit& commit) {
                            if (run().plan->state_dir) source_.committed(commit.epoch);
                          },
                          [&](const Drain&) { source_.drain(); }, [](const auto&) {}},
               order.body);
  }

  bool is_emptied(const Barrier& barrier) const {
    return barrier.emptied.contains(step().name) && source_.takes_from_senders();
  }

  /// A checkpoint leaves chunks that are being parsed for the next epoch. A pause must wait for them, since
  /// the source may go on in the next run and won't read them again.
  void cut(const Barrier& barrier) {
    if (barrier.cut != Cut::pause) return save(barrier);
    pause_ = barrier;
    emptying_ = is_emptied(barrier) && !ended_;
    if (emptying_) source_.drain();
  }

  void save(const Barrier& barrier) {
    Micros began = steady_now();
    asked_for_checkpoint_ = false;
    std::optional<SavedState> state;
    if (must_save(barrier)) state.emplace();
    if (state && !is_emptied(barrier)) state->bytes = source_.save(barrier.epoch);
    report_saved(barrier, std::move(state), began);
    unsent_.emplace_back(std::make_shared<const Barrier>(barrier));
  }

  void work() override {
    awake_->exchange(false);
    for (int round = 0; round < chunks_in_one_turn; ++round) {
      accept_parsed();
      if (pause_ && !emptying_ && parsing_.empty()) {
        save(*std::exchange(pause_, std::nullopt));
        ended_ = true;
      }
      send_unsent();
      if (!read_more()) return meter().set(source_.stats());
    }
    meter().set(source_.stats());
    if (!awake_->exchange(true)) send(self(), Wake{});
  }

  /// False when there is nothing to do until the next message.
  bool read_more() {
    bool pausing = pause_ && !emptying_;
    if (ended_ || pausing || !unsent_.empty() || !outbox().has_credit()) return false;
    // Few enough that a batch is routed while it is still in cache, and enough that no parser waits.
    if (!parsing_.empty() && 2 * parsing_.size() >= 3 * parsers_.size()) return false;
    std::unique_ptr<Chunk> chunk = source_.poll();
    if (!chunk) return parsing_.empty() && keep_time();
    auto parse = parsing_.emplace_back(std::make_shared<Parse>());
    parse->chunk = std::move(chunk);
    if (parsers_.empty() || parse->chunk->bytes() < small_chunk_bytes) {
      parse->run();
      return true;
    }
    send(parsers_[parsed_++ % parsers_.size()], Task{[parse, self = self()] {
           parse->run();
           send(self, Wake{});
         }});
    return true;
  }

  bool keep_time() {
    std::optional<Micros> timer = source_.next_timer();
    if (!timer) return false;
    Micros now = run().now();
    if (*timer > now) {
      wake_at(*timer);
      return false;
    }
    if (std::optional<SourceOutput> output = source_.tick(now)) queue(std::move(*output));
    return true;
  }

  void accept_parsed() {
    while (!parsing_.empty() && parsing_.front()->done.load(std::memory_order_acquire)) {
      std::shared_ptr<Parse> parse = std::move(parsing_.front());
      parsing_.pop_front();
      if (parse->failure) std::rethrow_exception(parse->failure);
      for (SourceOutput& output : source_.accept(std::move(parse->chunk), run().now()))
        queue(std::move(output));
    }
    if (source_.wants_checkpoint() && !std::exchange(asked_for_checkpoint_, true))
      run().report(CheckpointWanted{});
  }

  void queue(SourceOutput output) {
    if (output.watermark == end_of_time && emptying_) {
      // The job goes on, so this end must close no window.
      output.watermark = holding().watermark;
      emptying_ = false;
    } else if (output.watermark == end_of_time && !std::exchange(ended_, true)) {
      run().report(InputEnded{});
    }
    holding().watermark = output.watermark;
    unsent_.emplace_back(std::move(output));
  }

  void send_unsent() {
    for (; !unsent_.empty(); unsent_.pop_front()) {
      if (const auto* barrier = std::get_if<BarrierPtr>(&unsent_.front())) {
        outbox().send(*barrier);
        continue;
      }
      if (!outbox().has_credit()) return;
      const auto& output = std::get<SourceOutput>(unsent_.front());
      Micros untimed = output.watermark == end_of_time ? end_of_time : start_of_time;
      meter().count(rows_in(output.rows), rows_in(output.rows));
      meter().set_watermark(output.watermark);
      outbox().send({output.rows, {output.watermark, output.idle}},
                    {output.rejected, {untimed, output.idle}});
    }
  }

  Source& source_;
  std::vector<Address> parsers_;
  std::size_t parsed_ = 0;
  std::deque<std::shared_ptr<Parse>> parsing_;
  std::deque<std::variant<SourceOutput, BarrierPtr>> unsent_;
  /// Set while a Wake is on its way, so that a busy source doesn't flood the mailbox.
  std::shared_ptr<std::atomic<bool>> awake_ = std::make_shared<std::atomic<bool>>(false);
  std::optional<Barrier> pause_;
  bool emptying_ = false;
  bool asked_for_checkpoint_ = false;
  /// Nothing more is read in this run.
  bool ended_ = false;
};

}  // namespace

std::unique_ptr<Actor> make_source_actor(Seat seat) { return std::make_unique<SourceActor>(std::move(seat)); }

}  // namespace weir::actors
