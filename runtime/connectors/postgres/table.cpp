#include "runtime/connectors/postgres/table.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "runtime/connectors/sinks/sinks.hpp"

namespace weir {
namespace {

/// Marks a table that weir may add columns to.
constexpr std::string_view own_comment = "Created by weir";
/// The SQLSTATE of an ON CONFLICT that matches no index.
constexpr std::string_view no_such_index = "42P10";
constexpr std::size_t large_upsert_bytes = 256 << 10;

std::string joined(std::size_t first, std::size_t end, std::string_view between,
                   const std::function<std::string(std::size_t)>& item) {
  std::string text;
  for (std::size_t place = first; place < end; ++place)
    text.append(place > first ? between : "").append(item(place));
  return text;
}

std::string declared_type(Type type) {
  return postgres_type(type) +
         (type.kind == TypeKind::decimal ? fmt::format("({},{})", type.precision, type.scale) : "");
}

bool exists(PostgresSession& session, const std::string& table) {
  return !session.run("SELECT to_regclass($1)", {table}).at(0).empty();
}

/// PostgreSQL reads a bare offset as POSIX does, with west positive.
std::string postgres_zone(std::string zone) {
  if (zone.starts_with('+') || zone.starts_with('-')) zone[0] = zone[0] == '+' ? '-' : '+';
  return zone;
}

}  // namespace

PostgresTable::PostgresTable(PostgresSession& session, const ConnectorContext& context)
    : context_(&context), shape_(*context.step) {
  const std::string table = sink_of(context).settings.text("table");
  const std::size_t dot = table.find('.');
  const std::string schema = dot == table.npos ? "" : session.quoted(table.substr(0, dot)) + '.';
  name_ = schema + session.quoted(dot == table.npos ? table : table.substr(dot + 1));
  commits_ = schema + "weir_commits";
  std::vector<std::string> names;
  for (std::size_t column : shape_.columns) {
    const Field& field = context.step->input.fields[column];
    names.push_back(field.type.kind == TypeKind::rest ? "other_fields" : field.name);
    columns_.push_back({session.quoted(names.back()), field.type, {}});
  }

  // Two sinks that create one table at once would otherwise clash in the catalogue.
  session.run("SELECT pg_advisory_xact_lock(hashtext('weir creates tables'))");
  if (!exists(session, name_)) create(session);
  if (context.state_dir && !exists(session, commits_)) {
    session.run(fmt::format(
        "CREATE TABLE {} (lineage text, step text, epoch bigint NOT NULL, PRIMARY KEY (lineage, step))",
        commits_));
  }
  find_stored_types(session, names);
  write_statements();
  try {
    apply(session, {});
  } catch (const SqlError& error) {
    if (error.state != no_such_index) throw;
    throw Failure(fmt::format(
        "the table {0} has no unique index on the key; add one with CREATE UNIQUE INDEX ON {0} ({1})", name_,
        joined(0, shape_.keys, ", ", [&](std::size_t key) { return columns_[key].name; })));
  }
}

void PostgresTable::create(PostgresSession& session) const {
  std::string parts = joined(0, columns_.size(), ", ", [&](std::size_t field) {
    const TableColumn& column = columns_[static_cast<std::size_t>(
        std::find(shape_.columns.begin(), shape_.columns.end(), field) - shape_.columns.begin())];
    return column.name + ' ' + declared_type(column.type);
  });
  // Not a primary key, which could not hold NULL.
  if (shape_.keys > 0)
    parts += ", UNIQUE (" +
             joined(0, shape_.keys, ", ", [&](std::size_t key) { return columns_[key].name; }) + ')';
  session.run(fmt::format("CREATE TABLE {} ({})", name_, parts));
  session.run(fmt::format("COMMENT ON TABLE {} IS '{}'", name_, own_comment));
}

void PostgresTable::find_stored_types(PostgresSession& session, const std::vector<std::string>& names) {
  made_by_weir_ =
      session.run("SELECT obj_description(to_regclass($1), 'pg_class')", {name_}).at(0) == own_comment;
  for (std::size_t place = 0; place < columns_.size(); ++place) {
    TableColumn& column = columns_[place];
    // Without its length, since a cast to varchar(5) would cut what an assignment refuses.
    std::vector<std::string> found = session.run(
        "SELECT format_type(atttypid, -1) FROM pg_attribute WHERE attrelid = to_regclass($1) AND attname = "
        "$2::text::name AND attnum > 0",
        {name_, names[place]});
    column.stored_as = found.empty() ? postgres_type(column.type) : found[0];
    if (!found.empty()) continue;
    std::string add =
        fmt::format("ALTER TABLE {} ADD COLUMN {} {}", name_, column.name, declared_type(column.type));
    if (!made_by_weir_)
      throw Failure(fmt::format("the table {} has no column {}; leave it out with a select step, or run {}",
                                name_, column.name, add));
    session.run(add);
  }
}

std::string PostgresTable::staged(std::size_t place) const {
  return fmt::format("s.c{}::{}", place, columns_[place].stored_as);
}

void PostgresTable::write_statements() {
  const std::size_t count = columns_.size();
  auto name = [&](std::size_t place) { return columns_[place].name; };
  target_ = fmt::format("{} ({})", name_, joined(0, count, ", ", name));
  auto fits = [](const TableColumn& column) { return column.stored_as == postgres_type(column.type); };
  const bool all_fit = std::all_of(columns_.begin(), columns_.end(), fits);
  if (shape_.keys == 0 && all_fit) return;
  // Another table may have rules, policies or triggers that tell COPY from an upsert.
  expects_new_keys_ = all_fit && made_by_weir_;

  std::string fields = joined(0, count, ", ", [&](std::size_t place) {
    return fmt::format("c{} {}{}", place, postgres_type(columns_[place].type),
                       place + 1 == shape_.keys ? ", gone boolean" : "");
  });
  // Named by its shape, since a connection pool may pass it on to another sink.
  staging_ = fmt::format("pg_temp.weir_rows_{:x}", std::hash<std::string>()(fields));
  create_staging_ = fmt::format("CREATE TEMPORARY TABLE IF NOT EXISTS {} ({})", staging_, fields);
  insert_ = fmt::format("INSERT INTO {} SELECT {} FROM {} s", target_,
                        joined(0, count, ", ", [&](std::size_t place) { return staged(place); }), staging_);
  if (shape_.keys == 0) return;
  std::string updates = joined(shape_.keys, count, ", ", [&](std::size_t place) {
    return fmt::format("{0} = excluded.{0}", name(place));
  });
  insert_ += fmt::format(" WHERE NOT s.gone ON CONFLICT ({}) DO {}", joined(0, shape_.keys, ", ", name),
                         updates.empty() ? "NOTHING" : "UPDATE SET " + updates);
}

// IS NOT DISTINCT FROM can use no index, so each pattern of NULLs has a statement of its own. A row whose key
// has a NULL conflicts with none, and is removed before it is inserted again.
std::string PostgresTable::removal(const std::vector<bool>& nulls) const {
  std::string match = joined(0, shape_.keys, " AND ", [&](std::size_t key) {
    if (nulls[key]) return fmt::format("t.{} IS NULL AND s.c{} IS NULL", columns_[key].name, key);
    return fmt::format("t.{} = {}", columns_[key].name, staged(key));
  });
  bool any_null = std::find(nulls.begin(), nulls.end(), true) != nulls.end();
  return fmt::format("DELETE FROM {} t USING {} s WHERE {}{}", name_, staging_, match,
                     any_null ? "" : " AND s.gone");
}

bool PostgresTable::claim(PostgresSession& session, const std::string& lineage, Epoch epoch) const {
  std::string sql = fmt::format(
      "INSERT INTO {} AS c (lineage, step, epoch) VALUES ($1, $2, $3) ON CONFLICT (lineage, step) "
      "DO UPDATE SET epoch = excluded.epoch WHERE c.epoch < excluded.epoch RETURNING epoch",
      commits_);
  return !session.run(sql, {lineage, context_->step->name, std::to_string(epoch)}).empty();
}

void PostgresTable::apply(PostgresSession& session, std::string_view tuples) {
  if (staging_.empty()) return session.copy(target_, tuples);
  LastChanges changes;
  if (shape_.keys > 0) {
    changes = last_changes(tuples, shape_);
    tuples = changes.tuples.view();
  }
  if (expects_new_keys_ && changes.removals.empty() && tuples.size() >= large_upsert_bytes) {
    expects_new_keys_ = session.copy_unless_taken(target_, bare_rows(tuples, shape_).view());
    if (expects_new_keys_) return;
  }
  // A column of dates, or of timestamps without a zone, gets the job's local time.
  session.run("SELECT set_config('TimeZone', $1, true)", {postgres_zone(context_->step.plan->time_zone)});
  session.run(create_staging_);
  session.copy(staging_, tuples);
  for (const std::vector<bool>& nulls : changes.removals) session.run(removal(nulls));
  session.run(insert_);
  session.run("TRUNCATE " + staging_);
}

}  // namespace weir
