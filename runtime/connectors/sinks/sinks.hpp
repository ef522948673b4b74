// Every kind of sink. A new one needs a line here, a row in sink.cpp and its type and keys in
// dsl/keys/sink_keys.cpp.
#pragma once

#include "runtime/connectors/sink.hpp"
#include "runtime/state/codec.hpp"

namespace weir {

using Saved = std::optional<std::string>;
using OpenSink = std::unique_ptr<Sink>(const ConnectorContext& context, const Saved& saved);

OpenSink open_actor_sink;
OpenSink open_discard_sink;
OpenSink open_stream_sink;
OpenSink open_file_sink;
OpenSink open_parts_sink;
OpenSink open_tcp_sink;
OpenSink open_http_sink;
OpenSink open_kafka_sink;
OpenSink open_postgres_sink;

inline const SinkStep& sink_of(const ConnectorContext& context) { return *context.step->as<SinkStep>(); }

inline void say(const ConnectorContext& context, Severity severity, const std::string& message) {
  context.log(severity, context.step->name, message);
}

/// Whether the job can simply be run again, so that its output should appear only once it has succeeded.
inline bool is_all_or_nothing(const ConnectorContext& context) {
  return !context.state_dir && !context.step.plan->live();
}

/// The places in the sink's input of the columns in its `key`.
std::vector<std::size_t> key_columns_of(const Step& step);

// A sink's saved state starts with a version byte and the name of its kind, which an edit may have changed.

Writer start_saved(std::string_view kind);
/// Absent if nothing was saved by this kind of sink.
std::optional<Reader> read_saved(const Saved& saved, std::string_view kind);

}  // namespace weir
