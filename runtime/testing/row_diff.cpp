#include "runtime/testing/row_diff.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "runtime/formats/print_value.hpp"

namespace weir {
namespace {

using Cells = std::vector<std::string>;

struct Line {
  char mark;
  Cells cells;
};

/// Two values are equal when they are spelt alike. Floats are cut to 12 digits, since sums depend on order.
std::string spelling(const Value& value, Type type, const Zone& zone) {
  if (std::holds_alternative<std::monostate>(value)) return type.kind == TypeKind::rest ? "{}" : "NULL";
  if (type.kind == TypeKind::rest) return "{" + std::get<std::string>(value) + "}";
  if (const auto* text = std::get_if<std::string>(&value)) return json_string(*text);
  if (const auto* number = std::get_if<double>(&value)) return fmt::format("{:.12g}", *number + 0.0);
  return to_text(value, zone);
}

std::vector<Row> shown_rows(const std::vector<BatchPtr>& batches, std::size_t columns) {
  std::vector<Row> shown;
  for (const BatchPtr& batch : batches) {
    std::vector<Row> rows = rows_of(*batch);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      if (rows[i].size() < columns)
        rows[i].insert(rows[i].begin(), std::string(name_of(batch->change(batch->slot(i)))));
      shown.push_back(std::move(rows[i]));
    }
  }
  return shown;
}

/// The actual rows in their order, with each missing row just before the actual one at its place.
std::vector<Line> match(const std::vector<Cells>& expected, const std::vector<Cells>& actual, bool ordered) {
  std::map<Cells, std::size_t> unclaimed_expected;
  std::map<Cells, std::size_t> unclaimed_actual;
  for (const Cells& row : expected) ++unclaimed_expected[row];
  for (const Cells& row : actual) ++unclaimed_actual[row];
  const bool only_order_differs = ordered && unclaimed_expected == unclaimed_actual;
  auto claim = [](std::size_t& count) { return count > 0 && count-- > 0; };
  std::vector<Line> lines;
  for (std::size_t i = 0; i < std::max(expected.size(), actual.size()); ++i) {
    const bool moved = only_order_differs && expected[i] != actual[i];
    if (i < expected.size() && (moved || !claim(unclaimed_actual[expected[i]])))
      lines.push_back({'-', expected[i]});
    if (i < actual.size())
      lines.push_back({!moved && claim(unclaimed_expected[actual[i]]) ? ' ' : '+', actual[i]});
  }
  return lines;
}

/// Keeps the differences and their neighbours, up to a screenful or two.
std::vector<Line> excerpt(const std::vector<Line>& lines) {
  constexpr std::size_t context = 2;
  constexpr std::size_t most_lines = 60;
  std::vector<Line> kept;
  for (std::size_t i = 0; i < lines.size(); ++i) {
    auto first = lines.begin() + static_cast<std::ptrdiff_t>(i - std::min(i, context));
    auto end = lines.begin() + static_cast<std::ptrdiff_t>(std::min(i + context + 1, lines.size()));
    if (kept.size() < most_lines &&
        std::any_of(first, end, [](const Line& line) { return line.mark != ' '; })) {
      kept.push_back(lines[i]);
    } else if (kept.empty() || kept.back().mark != '.') {
      kept.push_back({'.'});
    }
  }
  return kept;
}

std::string table_of(const std::vector<Line>& lines) {
  std::vector<std::size_t> widths(lines[0].cells.size());
  for (const Line& line : lines) {
    for (std::size_t c = 0; c < line.cells.size(); ++c) widths[c] = std::max(widths[c], line.cells[c].size());
  }
  std::string table;
  for (const Line& line : lines) {
    table += line.mark == '.' ? "      ..." : fmt::format("    {}", line.mark);
    for (std::size_t c = 0; c < line.cells.size(); ++c) {
      table += fmt::format(" {:<{}}", line.cells[c], c + 1 < widths.size() ? widths[c] + 1 : 1);
    }
    table += '\n';
  }
  return table;
}

}  // namespace

std::string diff_rows(const Plan& plan, const Expectation& expected, const std::vector<BatchPtr>& actual) {
  const std::vector<Field> fields = shown_fields(plan, expected.stream);
  const Zone zone(plan.time_zone);
  auto spell = [&](const std::vector<Row>& rows) {
    std::vector<Cells> spelt;
    for (const Row& row : rows) {
      Cells& cells = spelt.emplace_back();
      for (std::size_t c : expected.columns) cells.push_back(spelling(row[c], fields[c].type, zone));
    }
    return spelt;
  };
  std::vector<Line> lines =
      match(spell(expected.rows), spell(shown_rows(actual, fields.size())), expected.ordered);
  auto marked = [&](char mark) {
    return std::count_if(lines.begin(), lines.end(), [&](const Line& line) { return line.mark == mark; });
  };
  if (marked('-') + marked('+') == 0) return {};

  const std::string counts = fmt::format("{} missing (-), {} unexpected (+)\n", marked('-'), marked('+'));
  lines = excerpt(lines);
  Cells& header = lines.insert(lines.begin(), {' '})->cells;
  for (std::size_t c : expected.columns) header.push_back(fields[c].name);
  return counts + table_of(lines);
}

}  // namespace weir
