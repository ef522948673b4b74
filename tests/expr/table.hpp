// Some rows to evaluate expressions over, with answers as text.
#pragma once

#include "dsl/expr/binder.hpp"
#include "dsl/expr/parser.hpp"
#include "runtime/expr/evaluator.hpp"
#include "runtime/formats/parse_value.hpp"
#include "runtime/formats/print_value.hpp"

namespace weir::test {

struct Table {
  /// Fields are "name type". A cell is spelt as in a CSV file, or is "NULL".
  Table(const std::vector<std::string>& fields, const std::vector<std::vector<std::string>>& cells,
        const std::string& zone_name = "UTC")
      : zone(zone_name) {
    for (const std::string& field : fields) {
      schema.fields.push_back({field.substr(0, field.find(' ')), parse_type(field.substr(field.find(' ')))});
    }
    std::vector<Row> rows;
    for (const auto& line : cells) {
      Row& row = rows.emplace_back();
      for (const std::string& cell : line) {
        row.push_back(cell == "NULL" ? Value{}
                                     : parse_value(cell, schema.fields[row.size()].type, TimeParser(zone)));
      }
    }
    batch = batch_of(schema.fields, rows);
  }

  ExprPtr bind(const std::string& text) const {
    Tokens tokens(text);
    const SyntaxPtr syntax = parse_expression(tokens, dialect);
    tokens.expect_end();
    return Binder{Scope(schema, &extensions), dialect}.bind(*syntax);
  }

  /// A value for each row, parted by spaces, with strings in quotes; or the error.
  std::string operator()(const std::string& text) const {
    try {
      const ColumnPtr column = Evaluator(bind(text), zone).evaluate(batch, now);
      std::string answers;
      for (std::size_t row = 0; row < column->size(); ++row) {
        const std::string quote = column->type() == Type::string() ? "\"" : "";
        answers += row == 0 ? "" : " ";
        answers += column->is_null(row) ? "NULL" : quote + to_text(column->get(row), zone) + quote;
      }
      return answers;
    } catch (const std::runtime_error& error) {
      return std::string("error: ") + error.what();
    }
  }

  Schema schema;
  Batch batch;
  Zone zone;
  Extensions extensions;
  Dialect dialect = Dialect::weir;
  Micros now = 0;
};

inline std::string repeated(const std::string& text, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) all += text;
  return all;
}

}  // namespace weir::test
