// What a checkpoint holds for a sink: its own position, and the rows that it has not yet made safe.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "runtime/connectors/context.hpp"

namespace weir {

struct UnsentRows {
  /// The epoch that they were prepared under, so that a sink can tell whether it has them; 0 if none.
  Epoch epoch = 0;
  /// Each as Writer::put_batch writes it, so that they pin no input.
  std::vector<std::string> batches;

  void add(const BatchPtr& batch);
};

struct SinkProgress {
  /// Of the unsent rows.
  std::vector<Field> fields;
  /// What Sink::saved gave.
  std::optional<std::string> position;
  /// Oldest first.
  std::deque<UnsentRows> unsent;

  std::string encode() const;
  static SinkProgress decode(std::string_view bytes);
};

}  // namespace weir
