// The SQL that puts a step's rows into its table. Names are quoted by libpq, and values go by COPY or as
// parameters. Every call is made inside a transaction.
#pragma once

#include <string>
#include <vector>

#include "runtime/connectors/postgres/session.hpp"
#include "runtime/connectors/postgres/tuples.hpp"

namespace weir {

class PostgresTable {
 public:
  /// Creates what is missing, and checks that rows can be written. `context` outlives the table.
  PostgresTable(PostgresSession& session, const ConnectorContext& context);

  /// Records the epoch. False if it has been applied before. A rival waits here until this transaction ends.
  bool claim(PostgresSession& session, const std::string& lineage, Epoch epoch) const;
  void apply(PostgresSession& session, std::string_view tuples);

 private:
  struct TableColumn {
    /// Quoted.
    std::string name;
    Type type;
    /// The type that the table has for it.
    std::string stored_as;
  };

  void create(PostgresSession& session) const;
  void find_stored_types(PostgresSession& session, const std::vector<std::string>& names);
  void write_statements();
  /// A column of the staging table, as the table's own type.
  std::string staged(std::size_t place) const;
  std::string removal(const std::vector<bool>& nulls) const;

  const ConnectorContext* context_;
  TupleShape shape_;
  /// Quoted.
  std::string name_;
  std::string commits_;
  /// In the order of a tuple.
  std::vector<TableColumn> columns_;
  /// The table and its columns.
  std::string target_;
  bool made_by_weir_ = false;
  /// Large upserts are first tried as a plain COPY, which is three times as fast, until one meets a key that
  /// the table has.
  bool expects_new_keys_ = false;
  /// Rows that can't be copied straight in pass through a temporary table. Without one, these are empty.
  std::string staging_;
  std::string create_staging_;
  std::string insert_;
};

}  // namespace weir
