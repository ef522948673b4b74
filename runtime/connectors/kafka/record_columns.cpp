#include "runtime/connectors/kafka/record_columns.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "runtime/formats/text.hpp"

namespace weir {

struct KafkaRecords::OwnField {
  enum class Kind : std::uint8_t { key, timestamp, partition, offset };
  Kind kind;
  std::size_t index;
};

struct KafkaRecords::WithOwnFields : Decoder {
  WithOwnFields(const StepRef& source, std::vector<OwnField> fields, std::span<const std::size_t> indexes)
      : Decoder(*source, source.plan->time_zone, indexes), step(source), own(std::move(fields)) {}

  StepRef step;
  std::vector<OwnField> own;
};

DecoderPtr make_kafka_decoder(const StepRef& step) {
  constexpr std::array<std::string_view, 4> names = {"_key", "_timestamp", "_partition", "_offset"};
  std::vector<KafkaRecords::OwnField> own;
  std::vector<std::size_t> indexes;
  const std::vector<SourceColumn>& columns = step->as<SourceStep>()->columns;
  for (std::size_t index = 0; index < columns.size(); ++index) {
    const auto* name = std::find(names.begin(), names.end(), columns[index].input_name);
    if (name == names.end()) continue;
    own.push_back({static_cast<KafkaRecords::OwnField::Kind>(name - names.begin()), index});
    indexes.push_back(index);
  }
  return std::make_shared<const KafkaRecords::WithOwnFields>(step, std::move(own), indexes);
}

void KafkaRecords::add(const rd_kafka_message_t& message, std::optional<Transcoder>& transcoder) {
  auto append = [&](const void* data, std::size_t size) {
    std::size_t before = text_->size();
    std::string_view bytes(static_cast<const char*>(data), size);
    if (transcoder) {
      transcoder->convert(bytes, *text_);
      transcoder->finish(*text_);
    } else {
      text_->append(bytes);
    }
    return text_->size() - before;
  };
  partition_ = message.partition;
  records_.push_back({.start = text_->size(),
                      .key_size = append(message.key, message.key_len),
                      .value_size = append(message.payload, message.len),
                      .has_key = message.key != nullptr,
                      .offset = message.offset,
                      .timestamp = rd_kafka_message_timestamp(&message, nullptr)});
}

void KafkaRecords::fill(const OwnField& field, const Record& record, Column& column, std::size_t row,
                        const TimeParser& times) const {
  std::string_view key = text_->view().substr(record.start, record.key_size);
  switch (field.kind) {
    case OwnField::Kind::partition: column.data<std::int64_t>()[row] = partition_; break;
    case OwnField::Kind::offset: column.data<std::int64_t>()[row] = record.offset; break;
    case OwnField::Kind::timestamp:
      if (record.timestamp < 0 ||
          __builtin_mul_overflow(record.timestamp, millisecond, &column.data<Micros>()[row])) {
        column.set_null(row);
      }
      break;
    case OwnField::Kind::key:
      if (!record.has_key) return column.set_null(row);
      if (column.storage() != Storage::text) return column.set(row, parse_value(key, column.type(), times));
      if (!is_utf8(key)) throw Failure(std::string(not_utf8_cause));
      column.data<std::string_view>()[row] = key;
  }
}

Decoded KafkaRecords::decode(const Decoder& decoder) const {
  const auto& kafka = static_cast<const WithOwnFields&>(decoder);
  const SourceStep& spec = *kafka.step->as<SourceStep>();
  std::vector<std::string_view> values;
  values.reserve(records_.size());
  for (const Record& record : records_)
    values.push_back(text_->view().substr(record.start + record.key_size, record.value_size));
  Decoded decoded = decoder.decode_messages(text_, values);
  if (kafka.own.empty()) return decoded;

  // For each row, its record.
  std::vector<std::size_t> good;
  auto bad = decoded.bad.begin();
  for (std::size_t index = 0; index < records_.size(); ++index) {
    if (bad != decoded.bad.end() && bad->line == index) {
      ++bad;
    } else {
      good.push_back(index);
    }
  }
  std::vector<bool> spoilt(good.size());
  for (const OwnField& field : kafka.own) {
    const SourceColumn& declared = spec.columns[field.index];
    TimeParser times(Zone(kafka.step.plan->time_zone), declared.time_form, declared.time_layout);
    auto column = make_column(kafka.step->output.fields[field.index].type, good.size());
    if (column->storage() == Storage::text) column->retain(text_);
    for (std::size_t row = 0; row < good.size(); ++row) {
      try {
        fill(field, records_[good[row]], *column, row, times);
        if (spec.event_time == field.index && column->is_null(row))
          throw Failure("the record has no event time");
      } catch (const Failure& failure) {
        column->set_null(row);
        if (spoilt[row]) continue;
        spoilt[row] = true;
        decoded.bad.push_back({good[row], fmt::format("column {}: {}", declared.input_name, failure.what()),
                               as_utf8(values[good[row]])});
      }
    }
    decoded.rows.columns[field.index] = column;
    if (spec.event_time == field.index) decoded.rows.times = column;
  }

  Selection kept;
  for (std::uint32_t row = 0; row < good.size(); ++row) {
    if (!spoilt[row]) kept.push_back(row);
  }
  if (kept.size() == good.size()) return decoded;
  std::sort(decoded.bad.begin(), decoded.bad.end(),
            [](const BadRow& a, const BadRow& b) { return a.line < b.line; });
  decoded.rows = kept.empty() ? Batch() : *compact(with_selection(decoded.rows, std::move(kept)));
  return decoded;
}

}  // namespace weir
