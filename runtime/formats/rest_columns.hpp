// The fields that a "*" carries, as columns of their own, for formats that have a header.
// No field is dropped: those without a column go, as one JSON object, to a cell after the last.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runtime/data/batch.hpp"

namespace weir {

bool has_rest(const Schema& schema);

class RestColumns {
 public:
  /// `names` are spelt as in JSON, without their quotes.
  explicit RestColumns(Schema schema, const std::vector<std::string>& names = {});

  /// Gives a column to each new field of these rows, up to limits::columns.
  void learn(const Batch& batch);
  const std::vector<std::string>& names() const { return names_; }

  /// With string columns in place of the rest column.
  Schema schema() const;

  struct Expanded {
    Batch batch;
    /// For each row, the object of fields without a column, or NULL. Null if no row has any.
    ColumnPtr strays;
    std::string first_stray;
  };
  Expanded expand(const Batch& batch) const;

 private:
  void add(std::string_view name);

  Schema input_;
  /// The place of the rest column.
  std::size_t rest_;
  std::vector<std::string> names_;
  std::map<std::string, std::size_t, std::less<>> places_;
};

}  // namespace weir
