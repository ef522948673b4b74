// Makes a Source of a Connector, by adding what all sources share.
#pragma once

#include "runtime/connectors/source.hpp"
#include "runtime/connectors/sources/connector.hpp"

namespace weir {

/// One value of a source's `type`.
struct SourceType {
  /// Whether the partitions can be shared out among nodes. If not, share 0 reads everything.
  enum class Sharing : std::uint8_t { single, partitions };
  enum class Place : std::uint8_t { anywhere, its_node };

  std::string_view name;
  ConnectorPtr (*open)(const SetupPtr&, SavedPositions);
  /// Null for a source that reads no text.
  DecoderPtr (*make_decoder)(const StepRef&);
  Sharing sharing;
  Place place;
};

/// `type` must outlive the source.
std::unique_ptr<Source> drive(const SourceType& type, const ConnectorContext& context,
                              std::span<const std::string> saved);

}  // namespace weir
