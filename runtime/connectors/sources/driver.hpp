// Makes a Source of a Connector, by adding what all sources share.
#pragma once

#include "runtime/connectors/source.hpp"
#include "runtime/connectors/sources/connector.hpp"

namespace weir {

/// What runs one `type` of source.
struct SourceCode {
  std::string_view type;
  ConnectorPtr (*open)(const SetupPtr&, SavedPositions);
  /// Null for a source that reads no text.
  DecoderPtr (*make_decoder)(const StepRef&);
};

/// `code` must outlive the source.
std::unique_ptr<Source> drive(const SourceCode& code, const ConnectorContext& context,
                              std::span<const std::string> saved);

}  // namespace weir
