// Layout: version (u8); fields (count, then name and type); a flag and the position; unsent rows (count, then
// epoch, count and batches).
#include "runtime/state/sink_progress.hpp"

#include "runtime/state/codec.hpp"

namespace weir {
namespace {

constexpr std::uint8_t format_version = 1;

}  // namespace

void UnsentRows::add(const BatchPtr& batch) {
  Writer out;
  out.put_batch(batch);
  batches.push_back(out.take());
}

std::string SinkProgress::encode() const {
  Writer out;
  out.put(format_version);
  out.put_fields(fields);
  out.put<std::uint8_t>(position ? 1 : 0);
  if (position) out.put_text(*position);
  out.put<std::uint64_t>(unsent.size());
  for (const UnsentRows& rows : unsent) {
    out.put(rows.epoch);
    out.put<std::uint64_t>(rows.batches.size());
    for (const std::string& batch : rows.batches) out.put_text(batch);
  }
  return out.take();
}

SinkProgress SinkProgress::decode(std::string_view bytes) {
  Reader in(bytes);
  Reader::require(in.get<std::uint8_t>() == format_version);
  SinkProgress progress{in.get_fields()};
  if (in.get_flag()) progress.position = in.get_text();
  for (std::size_t groups = in.get_count(); groups > 0; --groups) {
    UnsentRows& rows = progress.unsent.emplace_back();
    rows.epoch = in.get<Epoch>();
    for (std::size_t left = in.get_count(); left > 0; --left) rows.batches.emplace_back(in.get_text());
  }
  return progress;
}

}  // namespace weir
