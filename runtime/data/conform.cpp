#include "runtime/data/conform.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "runtime/data/decimal.hpp"
#include "runtime/formats/text.hpp"

namespace weir {
namespace {

constexpr Micros first_instant = -719'162 * day;
constexpr Micros end_instant = 2'932'897 * day;

[[noreturn]] void refuse(const Field& field, std::string_view cause) {
  throw Failure(fmt::format("column '{}' ({}): {}", field.name, to_string(field.type), cause));
}

void check_instant(Micros time, const Field& field) {
  if (time < first_instant || time >= end_instant) refuse(field, "the time is outside the years 1 to 9999");
}

void check_text(std::string_view text, const Field& field) {
  if (!is_utf8(text)) refuse(field, "the text is not UTF-8");
}

Decimal rescaled(Decimal value, const Field& field) {
  bool sound = value.scale >= 0 && value.scale <= decimal::max_digits && decimal::fits(value.unscaled);
  auto unscaled = sound ? decimal::rescale(value.unscaled, value.scale, field.type.scale) : std::nullopt;
  if (!unscaled || !decimal::fits(*unscaled, field.type.precision))
    refuse(field, "the number has too many digits");
  return {*unscaled, field.type.scale};
}

}  // namespace

void set_conforming(Column& column, std::size_t row, const Value& value, const Field& field) {
  TypeKind kind = field.type.kind;
  if (const auto* number = std::get_if<std::int64_t>(&value)) {
    if (kind == TypeKind::floating) return column.set(row, static_cast<double>(*number));
    if (kind == TypeKind::decimal) return column.set(row, rescaled({*number, 0}, field));
  } else if (const auto* exact = std::get_if<Decimal>(&value)) {
    if (kind == TypeKind::decimal) return column.set(row, rescaled(*exact, field));
  } else if (const auto* time = std::get_if<Timestamp>(&value)) {
    check_instant(time->micros, field);
  } else if (const auto* text = std::get_if<std::string>(&value)) {
    check_text(*text, field);
  }
  try {
    column.set(row, value);
  } catch (const Failure&) {
    refuse(field, "the value is of another type");
  }
}

Batch conforming_batch(std::span<const Field> fields, std::span<const Row> rows) {
  for (const Row& row : rows) {
    if (row.size() == fields.size()) continue;
    throw Failure(fmt::format("a row has {} values, but there are {} columns", row.size(), fields.size()));
  }
  Batch batch{.slots = rows.size()};
  for (std::size_t c = 0; c < fields.size(); ++c) {
    auto column = make_column(fields[c].type, rows.size());
    for (std::size_t row = 0; row < rows.size(); ++row) set_conforming(*column, row, rows[row][c], fields[c]);
    batch.columns.push_back(std::move(column));
  }
  return batch;
}

void check_values(const Column& column, const Field& field) {
  if (field.type.kind == TypeKind::string) {
    for (std::string_view text : std::span(column.data<std::string_view>(), column.size()))
      check_text(text, field);
  }
  if (field.type.kind != TypeKind::timestamp) return;
  for (Micros time : std::span(column.data<Micros>(), column.size())) check_instant(time, field);
}

Batch conform(const Batch& batch, std::span<const Field> from, std::span<const Field> to) {
  Batch conformed{.slots = batch.slots};
  for (const Field& field : to) {
    auto found =
        std::find_if(from.begin(), from.end(), [&](const Field& given) { return given.name == field.name; });
    if (found == from.end()) refuse(field, "the rows have no such column");
    const ColumnPtr& given = conformed.columns.emplace_back(batch.columns[found - from.begin()]);
    if (found->type == field.type) continue;
    auto column = make_column(field.type, batch.slots);
    for (std::size_t row = 0; row < batch.slots; ++row) set_conforming(*column, row, given->get(row), field);
    conformed.columns.back() = std::move(column);
  }
  return conformed;
}

}  // namespace weir
