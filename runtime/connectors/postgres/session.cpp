#include "runtime/connectors/postgres/session.hpp"

#include <absl/strings/ascii.h>
#include <libpq-fe.h>
#include <poll.h>

#include <array>

#include "runtime/connectors/sinks/outage.hpp"

namespace weir {
namespace {

using namespace std::string_view_literals;
using Result = std::unique_ptr<PGresult, decltype(&PQclear)>;

/// The signature, no flags and no extension.
constexpr std::string_view copy_header = "PGCOPY\n\377\r\n\0\0\0\0\0\0\0\0\0"sv;
constexpr std::string_view copy_trailer = "\377\377";
constexpr std::string_view unique_violation = "23505";
constexpr std::size_t copy_piece_bytes = 256 << 10;

std::string one_line(std::string text) {
  absl::RemoveExtraAsciiWhitespace(&text);
  for (char& byte : text) byte = absl::ascii_iscntrl(static_cast<unsigned char>(byte)) ? ' ' : byte;
  return text;
}

/// By SQLSTATE: connection, rollback, resources, operator and system faults; a lock's time-out; a standby.
bool may_pass(std::string_view state) {
  for (std::string_view start : {"08", "40", "53", "57", "58", "55P03", "25006", "25P03"}) {
    if (state.starts_with(start)) return true;
  }
  return state.empty();
}

[[noreturn]] void fail_with(const PGresult* result) {
  auto field = [&](int code) {
    const char* text = PQresultErrorField(result, code);
    return std::string(text != nullptr ? text : "");
  };
  std::string state = field(PG_DIAG_SQLSTATE);
  std::string message = state.empty() ? PQresultErrorMessage(result) : field(PG_DIAG_MESSAGE_PRIMARY);
  if (std::string detail = field(PG_DIAG_MESSAGE_DETAIL); !detail.empty()) message += ": " + detail;
  message = "PostgreSQL: " + one_line(message);
  if (may_pass(state)) throw Unreachable(message);
  throw SqlError(message, state);
}

}  // namespace

PostgresSession::PostgresSession(const std::string& url, const std::string& application, Wait wait,
                                 const std::stop_token& stop)
    : wait_(std::move(wait)) {
  // libpq's own words could repeat the password.
  PQconninfoOption* options = PQconninfoParse(url.c_str(), nullptr);
  if (options == nullptr)
    throw Failure("url is not a PostgreSQL connection string, such as postgresql://user@host:5432/database");
  PQconninfoFree(options);

  // The URL overrides what comes before it, and is overridden by what comes after.
  const std::array<const char*, 6> names{"keepalives_idle", "keepalives_interval", "dbname",
                                         "application_name", "client_encoding"};
  const std::array<const char*, 6> values{"30", "5", url.c_str(), application.c_str(), "UTF8"};
  connection_.reset(PQconnectStartParams(names.data(), values.data(), 1), PQfinish);
  PGconn* connection = connection_.get();
  if (PQstatus(connection) == CONNECTION_BAD) fail();
  PQsetNoticeProcessor(
      connection, [](void*, const char*) {}, nullptr);
  for (auto step = PGRES_POLLING_WRITING; step != PGRES_POLLING_OK; step = PQconnectPoll(connection)) {
    if (step == PGRES_POLLING_FAILED) fail();
    if (!wait_for(PQsocket(connection), step == PGRES_POLLING_READING ? POLLIN : POLLOUT, connect_patience,
                  stop)) {
      throw Unreachable("PostgreSQL is not answering");
    }
  }
  if (PQsetnonblocking(connection, 1) != 0) fail();
}

bool PostgresSession::is_up(const std::string& url) {
  const std::array<const char*, 3> names{"dbname", "connect_timeout"};
  const std::array<const char*, 3> values{url.c_str(), "2"};
  return PQpingParams(names.data(), values.data(), 1) == PQPING_OK;
}

void PostgresSession::fail() const {
  throw Unreachable("PostgreSQL: " + one_line(PQerrorMessage(connection_.get())));
}

void PostgresSession::flush() {
  for (int pending = 0; (pending = PQflush(connection_.get())) != 0;) {
    if (pending < 0) fail();
    // The server may be unable to read until it has been read from.
    wait_(PQsocket(connection_.get()), POLLIN | POLLOUT);
    if (PQconsumeInput(connection_.get()) == 0) fail();
  }
}

std::vector<std::string> PostgresSession::collect() {
  flush();
  std::vector<std::string> values;
  for (;;) {
    while (PQisBusy(connection_.get()) != 0) {
      wait_(PQsocket(connection_.get()), POLLIN);
      if (PQconsumeInput(connection_.get()) == 0) fail();
    }
    Result result(PQgetResult(connection_.get()), PQclear);
    ExecStatusType status = PQresultStatus(result.get());
    if (!result || status == PGRES_COPY_IN) return values;
    if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK) fail_with(result.get());
    for (int row = 0; row < PQntuples(result.get()); ++row)
      values.emplace_back(PQgetvalue(result.get(), row, 0));
  }
}

std::vector<std::string> PostgresSession::run(const std::string& sql,
                                              const std::vector<std::string>& parameters) {
  std::vector<const char*> values;
  values.reserve(parameters.size());
  for (const std::string& parameter : parameters) values.push_back(parameter.c_str());
  if (PQsendQueryParams(connection_.get(), sql.c_str(), static_cast<int>(values.size()), nullptr,
                        values.data(), nullptr, nullptr, 0) == 0)
    fail();
  return collect();
}

void PostgresSession::send_copy_data(std::string_view bytes) {
  if (PQputCopyData(connection_.get(), bytes.data(), static_cast<int>(bytes.size())) != 1) fail();
}

void PostgresSession::copy(const std::string& into, std::string_view tuples) {
  run("COPY " + into + " FROM STDIN (FORMAT binary)");
  send_copy_data(copy_header);
  for (std::size_t sent = 0; sent < tuples.size(); sent += copy_piece_bytes) {
    flush();
    send_copy_data(tuples.substr(sent, copy_piece_bytes));
  }
  send_copy_data(copy_trailer);
  if (PQputCopyEnd(connection_.get(), nullptr) != 1) fail();
  collect();
}

bool PostgresSession::copy_unless_taken(const std::string& into, std::string_view tuples) {
  run("SAVEPOINT weir_copy");
  bool copied = true;
  try {
    copy(into, tuples);
  } catch (const SqlError& error) {
    if (error.state != unique_violation) throw;
    collect();
    run("ROLLBACK TO weir_copy");
    copied = false;
  }
  run("RELEASE weir_copy");
  return copied;
}

std::string PostgresSession::quoted(const std::string& name) const {
  std::unique_ptr<char, decltype(&PQfreemem)> text(
      PQescapeIdentifier(connection_.get(), name.data(), name.size()), PQfreemem);
  if (!text) throw Failure("PostgreSQL: " + one_line(PQerrorMessage(connection_.get())));
  return text.get();
}

}  // namespace weir
