#include "runtime/formats/batch_builder.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "runtime/formats/scan.hpp"
#include "runtime/formats/text.hpp"

namespace weir {

BatchBuilder::BatchBuilder(const Decoder::Shape& shape, const BufferPtr& buffer, std::string_view text,
                           Messages messages, const Layout& layout)
    : shape_(shape),
      text_(text),
      messages_(messages),
      line_end_(layout.line_end),
      lines_(messages.empty() ? count_bytes(text, line_end_) : messages.size()),
      all_utf8_(messages.empty() ? is_utf8(text) : std::all_of(messages.begin(), messages.end(), is_utf8)),
      reader_(shape, buffer, text.data(), shape.comma.value_or(comma_in(layout))),
      columns_(shape.column_count) {
  std::size_t likely_rows = std::min(lines_, text.size() / (shape.inputs.size() + 1)) + 1;
  for (const auto& wanted : shape.columns) {
    if (!wanted.kept) continue;
    auto& column = columns_[wanted.index] = make_column(wanted.type, likely_rows);
    column->resize(0);
  }
  if (shape.rest) rest_ends_.reserve(likely_rows);
}

void BatchBuilder::add(std::size_t rows, const std::function<Cells(std::size_t)>& cells_of,
                       const std::function<Place(std::size_t)>& place_of) {
  if (rows == 0) return;
  faults_.clear();
  for (const auto& wanted : shape_.columns) {
    if (!wanted.kept && wanted.type.kind == TypeKind::string) continue;
    reader_.read(wanted, cells_of(wanted.input), rows, columns_[wanted.index].get(), faults_);
  }
  require_event_times(rows);
  for (std::size_t row = 0; row < rows && !all_utf8_; ++row) {
    if (!is_utf8(place_of(row).record)) faults_.push_back({row, {}});
  }

  // A row's first fault is the one reported.
  std::stable_sort(faults_.begin(), faults_.end(),
                   [](const auto& a, const auto& b) { return a.row < b.row; });
  for (CellFault& fault : faults_) {
    auto row = static_cast<std::uint32_t>(rows_ + fault.row);
    if (!dropped_.empty() && dropped_.back() == row) continue;
    dropped_.push_back(row);
    reject(place_of(fault.row), std::move(fault.reason));
  }
  rows_ += rows;
}

void BatchBuilder::require_event_times(std::size_t rows) {
  if (!shape_.event_time) return;
  const Column& times = *columns_[*shape_.event_time];
  if (times.validity() == nullptr) return;
  for (std::size_t row = 0; row < rows; ++row) {
    if (!times.is_null(rows_ + row)) continue;
    faults_.push_back(
        {row, fmt::format("column {}: {}", shown(shape_.event_time_input), no_event_time_cause)});
  }
}

void BatchBuilder::reject(Place place, std::string reason) {
  while (place.record.ends_with('\r')) place.record.remove_suffix(1);
  if (!all_utf8_ && !is_utf8(place.record)) reason = not_utf8_cause;
  rejected_.push_back({place, std::move(reason)});
}

ColumnPtr BatchBuilder::finish_rest() {
  auto text = std::make_shared<Buffer>(std::move(rest_text_));
  auto column = make_column({TypeKind::rest}, rows_);
  for (std::size_t row = 0, begin = 0; row < rows_; begin = rest_ends_[row++]) {
    column->data<std::string_view>()[row] = {text->data() + begin, rest_ends_[row] - begin};
  }
  column->retain(std::move(text));
  return column;
}

std::vector<BadRow> BatchBuilder::finish_bad_rows() {
  std::sort(rejected_.begin(), rejected_.end(), [](const Rejected& a, const Rejected& b) {
    return std::pair(a.place.message, a.place.record.data()) <
           std::pair(b.place.message, b.place.record.data());
  });
  std::vector<BadRow> bad;
  const char* counted = text_.data();
  std::size_t line = 0;
  for (auto& [place, reason] : rejected_) {
    line = messages_.empty() ? line + count_bytes({counted, place.record.data()}, line_end_) : place.message;
    counted = place.record.data();
    bad.push_back({line, std::move(reason), as_utf8(place.record)});
  }
  return bad;
}

Decoded BatchBuilder::finish() && {
  Decoded decoded{.lines = lines_, .bad = finish_bad_rows()};
  Batch& batch = decoded.rows;
  batch.slots = rows_ - dropped_.size();
  batch.columns.assign(columns_.begin(), columns_.end());
  if (shape_.rest) batch.columns[*shape_.rest] = finish_rest();
  if (!dropped_.empty()) {
    Selection good;
    good.reserve(batch.slots);
    auto dropped = dropped_.begin();
    for (std::uint32_t row = 0; row < rows_; ++row) {
      if (dropped != dropped_.end() && *dropped == row)
        ++dropped;
      else
        good.push_back(row);
    }
    for (ColumnPtr& column : batch.columns) column = take(column, good);
  }
  if (shape_.event_time) batch.times = batch.columns[*shape_.event_time];
  return decoded;
}

}  // namespace weir
