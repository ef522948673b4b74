// All that the rest of weir knows of each `type` of source and sink. The tables are in keys/source_keys.cpp
// and keys/sink_keys.cpp, beside the types' keys. The runtime adds only the function that opens each.
#pragma once

#include <string_view>

#include "dsl/plan.hpp"

namespace weir {

class Declaration;

struct SourceType {
  /// How input is had again after a crash.
  enum class Replay : std::uint8_t { from_origin, from_input_log, never };
  /// Whether the partitions can be shared out among nodes. If not, one node reads everything.
  enum class Sharing : std::uint8_t { single, partitions };
  /// `its_node` if the input or its log lies on one machine, so that no other can take over.
  enum class Place : std::uint8_t { anywhere, its_node };

  std::string_view name;
  /// Where no key or extension says otherwise.
  Format format = Format::csv;
  Replay replay = Replay::from_origin;
  Sharing sharing = Sharing::single;
  Place place = Place::its_node;
  /// Whether a live source gives its job a state_dir by default.
  bool resumes = true;
  /// Null if it is always live.
  bool (*is_bounded)(const Declaration&) = nullptr;
  /// Optional. The rules that span keys.
  void (*check)(Declaration&) = nullptr;
};

struct SinkType {
  enum class Output : std::uint8_t {
    nowhere,
    /// On its node's disk. A bounded job without a state_dir publishes them when it has succeeded.
    files,
    /// Such a job commits once, at its end.
    transactions,
    /// What is written can't be taken back.
    stream,
  };
  /// What becomes of an updating stream: printed with `_op`, or applied by the sink's `key`.
  enum class Changes : std::uint8_t { shown, applied };

  std::string_view name;
  /// Where no key or extension says otherwise.
  Format format = Format::csv;
  Output output = Output::stream;
  Changes changes = Changes::shown;
  /// Optional. The rules that span keys. `input` is null when it has errors of its own.
  void (*check)(Declaration&, const Schema* input) = nullptr;
};

// An unknown name, which only a job with errors has, gets the defaults above.

const SourceType& source_type(std::string_view name);
const SinkType& sink_type(std::string_view name);

}  // namespace weir
