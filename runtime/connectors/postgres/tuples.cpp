#include "runtime/connectors/postgres/tuples.hpp"

#include <absl/strings/str_replace.h>
#include <endian.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cmath>
#include <cstring>

#include "runtime/connectors/sinks/sinks.hpp"
#include "runtime/formats/print_value.hpp"

namespace weir {
namespace {

/// PostgreSQL counts time from 2000-01-01.
constexpr std::uint64_t postgres_epoch = 946'684'800 * second;
constexpr std::uint32_t null_size = ~std::uint32_t{0};

template <class T>
void put_raw(Buffer& out, T value) {
  std::memcpy(out.extend(sizeof value), &value, sizeof value);
}

void put_field(Buffer& out, std::string_view bytes) {
  put_raw(out, htobe32(static_cast<std::uint32_t>(bytes.size())));
  out.append(bytes);
}

void put_bool(Buffer& out, bool value) { put_field(out, std::string_view(value ? "\1" : "\0", 1)); }

void put_word(Buffer& out, std::uint64_t value) {
  put_raw(out, htobe32(8));
  put_raw(out, htobe64(value));
}

/// A count of digits, the first one's weight, the sign and the scale, then digits in base 10,000.
void put_numeric(Buffer& out, Int128 unscaled, int scale) {
  std::array<char, print_room> text{};
  char* end = print_decimal(text.data(), unscaled < 0 ? -unscaled : unscaled, 0);
  const int fraction_groups = (scale + 3) / 4;
  end = std::fill_n(end, 4 * fraction_groups - scale, '0');
  const auto groups = static_cast<int>(end - text.data() + 3) / 4;
  put_raw(out, htobe32(static_cast<std::uint32_t>(8 + 2 * groups)));
  for (int word : {groups, groups - fraction_groups - 1, unscaled < 0 ? 0x4000 : 0, scale}) {
    put_raw(out, htobe16(static_cast<std::uint16_t>(word)));
  }
  int group = 0;
  for (const char* digit = text.data(); digit != end; ++digit) {
    group = group * 10 + (*digit - '0');
    if ((end - digit) % 4 == 1) put_raw(out, htobe16(static_cast<std::uint16_t>(std::exchange(group, 0))));
  }
}

/// Text can't hold a NUL byte.
void put_text(Buffer& out, std::string_view text) {
  if (text.find('\0') == text.npos) return put_field(out, text);
  put_field(out, absl::StrReplaceAll({text.data(), text.size()}, {{{"\0", 1}, "\uFFFD"}}));
}

/// Floats that are equal in SQL get the same bytes.
double as_key(double value) {
  return std::isnan(value) ? std::numeric_limits<double>::quiet_NaN() : value + 0.0;
}

class TupleEncoder final : public Encoder {
 public:
  explicit TupleEncoder(TupleShape shape) : shape_(std::move(shape)) {}

  BufferPtr encode(const Batch& batch) override {
    auto out = std::make_shared<Buffer>();
    const std::size_t fields = shape_.columns.size() + (shape_.keys > 0 ? 1 : 0);
    out->reserve(batch.rows() * (2 + 14 * fields));
    for (std::size_t row = 0; row < batch.rows(); ++row) {
      std::uint32_t slot = batch.slot(row);
      put_raw(*out, htobe16(static_cast<std::uint16_t>(fields)));
      for (std::size_t place = 0; place < shape_.columns.size(); ++place) {
        put_value(*out, place, *batch.columns[shape_.columns[place]], slot);
        if (place + 1 == shape_.keys) put_bool(*out, retracts(batch.change(slot)));
      }
    }
    return out;
  }

 private:
  void put_value(Buffer& out, std::size_t place, const Column& column, std::uint32_t slot) const {
    if (column.is_null(slot)) return put_raw(out, null_size);
    switch (column.type().kind) {
      case TypeKind::boolean: return put_bool(out, column.data<std::int64_t>()[slot] != 0);
      case TypeKind::integer: return put_word(out, column.data<std::uint64_t>()[slot]);
      case TypeKind::timestamp: return put_word(out, column.data<std::uint64_t>()[slot] - postgres_epoch);
      case TypeKind::floating: {
        double value = column.data<double>()[slot];
        return put_word(out, std::bit_cast<std::uint64_t>(place < shape_.keys ? as_key(value) : value));
      }
      case TypeKind::decimal: {
        bool wide = column.storage() == Storage::i128;
        return put_numeric(out, wide ? column.data<Int128>()[slot] : column.data<std::int64_t>()[slot],
                           column.type().scale);
      }
      case TypeKind::string: return put_text(out, column.data<std::string_view>()[slot]);
      case TypeKind::rest:
        return put_field(out, fmt::format("{{{}}}", column.data<std::string_view>()[slot]));
    }
  }

  TupleShape shape_;
};

/// Moves past a field, and tells whether it was NULL.
bool skip_field(const char*& at) {
  std::uint32_t size = 0;
  std::memcpy(&size, at, sizeof size);
  at += sizeof size + (size == null_size ? 0 : be32toh(size));
  return size == null_size;
}

}  // namespace

TupleShape::TupleShape(const Step& step) : columns(key_columns_of(step)), keys(columns.size()) {
  for (std::size_t column = 0; column < step.input.fields.size(); ++column) {
    if (std::find(columns.begin(), columns.end(), column) == columns.end()) columns.push_back(column);
  }
}

std::string postgres_type(Type type) {
  switch (type.kind) {
    case TypeKind::boolean: return "boolean";
    case TypeKind::integer: return "bigint";
    case TypeKind::floating: return "double precision";
    case TypeKind::decimal: return "numeric";
    case TypeKind::string: return "text";
    case TypeKind::timestamp: return "timestamp with time zone";
    case TypeKind::rest: break;
  }
  // Unlike jsonb, it takes any JSON, and keeps it as it came.
  return "json";
}

std::unique_ptr<Encoder> make_tuple_encoder(const TupleShape& shape) {
  return std::make_unique<TupleEncoder>(shape);
}

LastChanges last_changes(std::string_view tuples, const TupleShape& shape) {
  std::vector<std::string_view> kept;
  boost::unordered_flat_map<std::string_view, std::size_t, std::hash<std::string_view>> places;
  for (const char* at = tuples.begin(); at != tuples.end();) {
    const char* start = std::exchange(at, at + 2);
    for (std::size_t key = 0; key < shape.keys; ++key) skip_field(at);
    std::size_t place = places.try_emplace({start, at}, kept.size()).first->second;
    for (std::size_t field = shape.keys; field <= shape.columns.size(); ++field) skip_field(at);
    if (place == kept.size()) kept.emplace_back();
    kept[place] = {start, at};
  }
  LastChanges changes;
  std::vector<bool> nulls(shape.keys);
  for (std::string_view tuple : kept) {
    changes.tuples.append(tuple);
    const char* at = tuple.data() + 2;
    bool any_null = false;
    for (std::size_t key = 0; key < shape.keys; ++key) any_null |= nulls[key] = skip_field(at);
    if (bool taken_back = at[4] != 0; taken_back || any_null) changes.removals.insert(nulls);
  }
  return changes;
}

Buffer bare_rows(std::string_view tuples, const TupleShape& shape) {
  Buffer rows;
  rows.reserve(tuples.size());
  const char* at = tuples.begin();
  auto copy_fields = [&](std::size_t count) {
    const char* start = at;
    for (; count > 0; --count) skip_field(at);
    rows.append({start, at});
  };
  while (at != tuples.end()) {
    put_raw(rows, htobe16(static_cast<std::uint16_t>(shape.columns.size())));
    at += 2;
    copy_fields(shape.keys);
    skip_field(at);
    copy_fields(shape.columns.size() - shape.keys);
  }
  return rows;
}

}  // namespace weir
