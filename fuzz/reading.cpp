#include "fuzz/reading.hpp"

#include "runtime/formats/framer.hpp"
#include "runtime/formats/print_value.hpp"
#include "runtime/formats/vector_width.hpp"

namespace weir {

DecoderPtr fuzzed_decoder(SourceStep spec, const std::vector<FuzzedColumn>& columns) {
  Step step;
  for (const FuzzedColumn& column : columns) {
    spec.columns.push_back(column.source);
    step.output.fields.push_back({column.source.input_name, column.type});
  }
  step.spec = std::move(spec);
  return std::make_shared<Decoder>(step, fuzzed_zone);
}

BufferPtr buffer_of(std::string_view text) {
  auto buffer = std::make_shared<Buffer>();
  buffer->append(text);
  return buffer;
}

std::string read_in_steps(const DecoderPtr& decoder, std::string_view text, std::size_t step) {
  static const Zone utc;
  Framer framer(decoder);
  std::string rows, bad_rows;
  std::size_t line = 0;
  try {
    for (std::size_t used = 0, arrived = 0; arrived < text.size();) {
      arrived = std::min(arrived + step, text.size());
      Frame frame =
          framer.next(text.substr(used, arrived - used), arrived == text.size() ? Input::ended : Input::open);
      BufferPtr records = buffer_of(text.substr(used + frame.skip, frame.size));
      used += frame.skip + frame.size;
      line += frame.skipped_lines;
      if (frame.size == 0) continue;
      Decoded decoded = decoder->decode(records, records->view(), *framer.layout());
      for (const Row& row : rows_of(decoded.rows)) {
        for (const Value& value : row) rows += to_json(value, utc) + ",";
      }
      for (const BadRow& bad : decoded.bad)
        bad_rows += std::to_string(line + bad.line) + bad.reason + bad.record;
      line += decoded.lines;
    }
  } catch (const Failure& failure) {
    return failure.what();
  }
  return rows + bad_rows;
}

bool reads_the_same_every_way(const DecoderPtr& decoder, std::string_view text, std::size_t choice) {
  BufferPtr buffer = buffer_of(text);
  std::vector<std::string_view> messages;
  for (std::size_t at = 0; at < text.size(); at += messages.back().size() + 1) {
    messages.push_back(buffer->view().substr(at, text.find('\n', at) - at));
  }
  Decoded decoded = decoder->decode_messages(buffer, messages);
  if (decoded.rows.slots + decoded.bad.size() != messages.size()) return false;

  limit_vector_width(VectorWidth::avx512);
  std::string whole = read_in_steps(decoder, text, text.size());
  limit_vector_width(static_cast<VectorWidth>(choice % 3));
  return whole == read_in_steps(decoder, text, 1 + choice);
}

}  // namespace weir
