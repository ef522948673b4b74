#include "weir/rows.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "actors/embed/as_value.hpp"
#include "runtime/data/conform.hpp"

namespace weir {
namespace {

template <class T>
std::span<const T> values_if(const Column& column, Storage storage) {
  return {column.data<T>(), column.storage() == storage ? column.size() : 0};
}

}  // namespace

RowBatch::RowBatch(std::vector<Field> fields, BatchPtr batch)
    : fields_(std::move(fields)), batch_(std::move(batch)) {}

Expected<RowBatch> RowBatch::of(std::vector<Field> fields, std::span<const Row> rows) {
  return actors::as_value([&]() -> Expected<RowBatch> {
    BatchPtr batch = share(conforming_batch(fields, rows));
    return RowBatch(std::move(fields), std::move(batch));
  });
}

std::size_t RowBatch::size() const { return rows_in(batch_); }

std::optional<std::size_t> RowBatch::find(std::string_view name) const {
  auto found =
      std::find_if(fields_.begin(), fields_.end(), [&](const Field& field) { return field.name == name; });
  return found == fields_.end() ? std::nullopt : std::optional<std::size_t>(found - fields_.begin());
}

Value RowBatch::get(std::size_t row, std::size_t column) const { return batch_->columns[column]->get(row); }

Row RowBatch::row(std::size_t row) const {
  Row values;
  for (const ColumnPtr& column : batch_->columns) values.push_back(column->get(row));
  return values;
}

Change RowBatch::change(std::size_t row) const { return batch_->change(static_cast<std::uint32_t>(row)); }

std::span<const std::int64_t> RowBatch::integers(std::size_t column) const {
  return values_if<std::int64_t>(*batch_->columns[column], Storage::i64);
}

std::span<const double> RowBatch::floats(std::size_t column) const {
  return values_if<double>(*batch_->columns[column], Storage::f64);
}

std::span<const std::string_view> RowBatch::strings(std::size_t column) const {
  return values_if<std::string_view>(*batch_->columns[column], Storage::text);
}

bool RowBatch::is_null(std::size_t row, std::size_t column) const {
  return batch_->columns[column]->is_null(row);
}

RowBatchBuilder::RowBatchBuilder() : batch_(std::make_shared<Batch>()) {}

template <class Fill>
RowBatchBuilder& RowBatchBuilder::add(Field field, std::size_t rows, Fill fill) {
  if (error_) return *this;
  try {
    if (!fields_.empty() && rows != batch_->slots) {
      throw Failure(
          fmt::format("column '{}' has {} values, and those before it {}", field.name, rows, batch_->slots));
    }
    auto column = make_column(field.type, rows);
    fill(*column, field);
    check_values(*column, field);
    batch_->slots = rows;
    batch_->columns.push_back(std::move(column));
    fields_.push_back(std::move(field));
  } catch (const Failure& failure) {
    error_ = Error{failure.what()};
  }
  return *this;
}

RowBatchBuilder& RowBatchBuilder::integers(std::string name, std::span<const std::int64_t> values) {
  return add({std::move(name), Type::integer()}, values.size(), [&](Column& column, const Field&) {
    std::copy(values.begin(), values.end(), column.data<std::int64_t>());
  });
}

RowBatchBuilder& RowBatchBuilder::floats(std::string name, std::span<const double> values) {
  return add({std::move(name), Type::floating()}, values.size(), [&](Column& column, const Field&) {
    std::copy(values.begin(), values.end(), column.data<double>());
  });
}

RowBatchBuilder& RowBatchBuilder::timestamps(std::string name, std::span<const Micros> values) {
  return add({std::move(name), Type::timestamp()}, values.size(), [&](Column& column, const Field&) {
    std::copy(values.begin(), values.end(), column.data<Micros>());
  });
}

RowBatchBuilder& RowBatchBuilder::strings(std::string name, std::span<const std::string_view> values) {
  return add({std::move(name), Type::string()}, values.size(), [&](Column& column, const Field&) {
    std::transform(values.begin(), values.end(), column.data<std::string_view>(),
                   [&](std::string_view text) { return column.store_text(text); });
  });
}

RowBatchBuilder& RowBatchBuilder::values(Field field, std::span<const Value> values) {
  return add(std::move(field), values.size(), [&](Column& column, const Field& declared) {
    for (std::size_t row = 0; row < values.size(); ++row) set_conforming(column, row, values[row], declared);
  });
}

Expected<RowBatch> RowBatchBuilder::finish() {
  RowBatchBuilder built = std::exchange(*this, {});
  if (built.error_) return *built.error_;
  return RowBatch(std::move(built.fields_), std::move(built.batch_));
}

}  // namespace weir
