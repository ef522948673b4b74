// Replaces overgrown chains by one whole save, on a thread of its own, so that no actor has to stop and save
// a large state. It works on one chain at a time, and takes as much memory as that chain's actor.
#pragma once

#include <future>
#include <string>

#include "runtime/state/store.hpp"

namespace weir {

class Compactor {
 public:
  /// The store must outlive the compactor.
  explicit Compactor(CheckpointStore& store) : store_(store) {}

  /// Puts a finished compaction into a checkpoint that is about to be written.
  void collect(Checkpoint& checkpoint);
  /// Starts on a chain of the checkpoint just written, if one needs it and none is under way.
  void start(const Checkpoint& checkpoint, const PlanPtr& plan);

 private:
  CheckpointStore& store_;
  /// The chain as it stood when the work began.
  SavedPart original_;
  std::future<SavedPart> compacted_;
};

}  // namespace weir
