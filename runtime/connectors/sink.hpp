// A sink as its actor sees it. The actor has a thread of its own, so calls may block. A sink whose other
// end is down retries for as long as it takes and says so, until its stop token is set: it then throws
// Abandoned, within a fraction of a second. Any other fault throws Failure.
//
// The call order is: begin, then rounds of write... flush [prepare commit]. Parts and PostgreSQL get no write
// between a prepare and its commit. Every job that ends well, with checkpoints or without, ends with prepare
// and commit, and a sink that is destroyed earlier publishes nothing that was waiting for them.
#pragma once

#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "runtime/connectors/context.hpp"

namespace weir {

/// The sink was told to stop waiting. It is destroyed next; `saved` is still asked first.
struct Abandoned {};
/// The reader of standard output has gone. The job ends quietly.
struct ReaderGone {};
/// The other end is down, and may come back. Of a sink's calls only `open_sink` throws it: a reload is then
/// refused, but a live job that is starting may try again.
class Unreachable : public Failure {
 public:
  using Failure::Failure;
};

/// Does the part of a sink's work that any core can do. Each actor has its own.
class Encoder {
 public:
  virtual ~Encoder() = default;
  /// What the bytes mean is the sink's own affair.
  virtual BufferPtr encode(const Batch& batch) = 0;
};

enum class Delivery : std::uint8_t {
  /// Rows are safe once `flush` returns, or will be through `prepare` and `saved`.
  on_flush,
  /// Rows are safe only once `commit` returns. The actor keeps them in the checkpoint, and after a restart
  /// writes, prepares and commits them again under the same epoch, which the sink must then apply only once.
  on_commit,
};

/// Why an epoch ends.
enum class Cut : std::uint8_t {
  checkpoint,
  /// Nothing more will be written to this sink object, but a later run may go on.
  pause,
  /// The input has ended.
  finish,
};

class Sink {
 public:
  virtual ~Sink() = default;

  virtual Delivery delivery() const { return Delivery::on_flush; }
  /// Null if the sink needs none. Thread-safe, and the encoder may outlive the sink.
  virtual std::unique_ptr<Encoder> make_encoder() const = 0;

  /// The first call that may change the output: create, cut back to `saved`, finish a commit that a crash
  /// interrupted. `saved` comes from the same step, but its settings or columns may have been edited since.
  virtual void begin(const std::optional<std::string>& saved, std::stop_token stop) = 0;
  /// `encoded` is what an encoder made of `batch`, or null without one. May buffer.
  virtual void write(const BatchPtr& batch, const BufferPtr& encoded, std::stop_token stop) = 0;
  /// Called whenever no more rows are waiting, and after `flush_bytes` of them.
  virtual void flush(std::stop_token stop) = 0;
  /// The actor keeps this much of the rows in memory. Worth raising where a flush is a round trip.
  virtual std::size_t flush_bytes() const { return 4 << 20; }
  /// Makes what was flushed durable, where there are checkpoints.
  virtual void prepare(Epoch epoch, Cut cut, std::stop_token stop) = 0;
  /// The sink's progress for a checkpoint. After Abandoned, as of the last flush that returned.
  virtual std::string saved() const = 0;
  /// The checkpoint is durable, or the job has succeeded: publish what was prepared.
  virtual void commit(Epoch epoch, std::stop_token stop) = 0;

  /// When, by the job's clock, the sink wants a flush even if no row comes, followed by a checkpoint if the
  /// job takes them. Ask after each flush and commit.
  virtual std::optional<Micros> next_timer() const { return std::nullopt; }

  /// What the sink is waiting for, such as "connection refused"; empty when all is well. Thread-safe.
  virtual std::string trouble() const { return {}; }
};

/// Connects and checks in bounded time, so that a sink that can't work fails here, but changes no output:
/// during a reload the old sink is still writing, perhaps to the same file. `saved` is the step's latest
/// state, to check against; `begin` may get a later one.
std::unique_ptr<Sink> open_sink(const ConnectorContext& context, const std::optional<std::string>& saved);

/// Whether the sink writes to its node's disk, so that no other node can take over.
bool tied_to_node(const SinkStep& sink);

}  // namespace weir
