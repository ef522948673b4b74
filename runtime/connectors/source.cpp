// The one place that knows every type of source.
#include "runtime/connectors/source.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "runtime/connectors/sources/driver.hpp"

namespace weir {
namespace {

DecoderPtr text_decoder(const StepRef& step) {
  return std::make_shared<const Decoder>(*step, step.plan->time_zone);
}

ConnectorPtr open_file(const SetupPtr& setup, SavedPositions saved) {
  return setup->spec().bounded ? open_bounded_files(setup, saved) : open_followed_files(setup, saved);
}

using enum SourceType::Sharing;
using enum SourceType::Place;

constexpr SourceType source_types[] = {
    {"file", open_file, text_decoder, partitions, its_node},
    {"stdin", open_stdin, text_decoder, single, its_node},
    {"tcp", open_tcp, text_decoder, single, its_node},
    {"http", open_http, text_decoder, single, its_node},
    {"actor", open_actor_source, nullptr, single, its_node},
    {"generator", open_generator, nullptr, single, anywhere},
#ifdef WEIR_WITH_KAFKA
    {"kafka", open_kafka, make_kafka_decoder, partitions, anywhere},
#endif
};

const SourceType& type_of(const SourceStep& source) {
  for (const SourceType& type : source_types) {
    if (type.name == source.type) return type;
  }
  throw Failure(fmt::format("this build of weir has no {} source", source.type));
}

/// The settings that an open source has acted on for good.
Settings connection_settings(const SourceStep& source) {
  constexpr auto free_to_change = std::to_array<std::string_view>(
      {"columns", "event_time", "watermark_delay", "idle_timeout", "max_ahead", "on_error", "null",
       "decimal_mark", "token", "insecure", "rate", "rows", "seed", "start", "parallelism", "nodes"});
  Settings kept;
  for (const auto& [key, entry] : source.settings.entries()) {
    if (std::find(free_to_change.begin(), free_to_change.end(), key) == free_to_change.end())
      kept.set(key, entry);
  }
  return kept;
}

}  // namespace

std::unique_ptr<Source> open_source(const ConnectorContext& context, std::span<const std::string> saved) {
  return drive(type_of(*context.step->as<SourceStep>()), context, saved);
}

bool same_connection(const SourceStep& before, const SourceStep& after) {
  return before.type == after.type && before.format == after.format &&
         connection_settings(before) == connection_settings(after);
}

bool tied_to_node(const SourceStep& source) { return type_of(source).place == its_node; }

}  // namespace weir
