// A connection to PostgreSQL that never blocks for long, so that a stop token is heeded.
//
// What may pass (a lost connection, a shutdown, a deadlock, a full disk) throws Unreachable, and anything
// else SqlError. After either, the session is good only for closing.
#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "runtime/connectors/sink.hpp"

struct pg_conn;

namespace weir {

class SqlError : public Failure {
 public:
  SqlError(const std::string& message, std::string sql_state)
      : Failure(message), state(std::move(sql_state)) {}
  std::string state;
};

class PostgresSession {
 public:
  /// Returns once the socket is ready for poll's `events`, or throws.
  using Wait = std::function<void(int descriptor, short events)>;

  PostgresSession(const std::string& url, const std::string& application, Wait wait,
                  const std::stop_token& stop);

  /// Whether a server is there and takes connections, so that a failure to connect is the URL's fault.
  static bool is_up(const std::string& url);

  void set_wait(Wait wait) { wait_ = std::move(wait); }

  /// Runs one statement, with text for $1 and on. Returns the first column of its rows; NULL is empty.
  std::vector<std::string> run(const std::string& sql, const std::vector<std::string>& parameters = {});
  /// `tuples` are in COPY's binary form. `into` is a table and its columns.
  void copy(const std::string& into, std::string_view tuples);
  /// Within a transaction. False, with nothing done, if a unique index refuses a row.
  bool copy_unless_taken(const std::string& into, std::string_view tuples);

  /// A name as SQL must have it.
  std::string quoted(const std::string& name) const;

 private:
  void flush();
  void send_copy_data(std::string_view bytes);
  std::vector<std::string> collect();
  [[noreturn]] void fail() const;

  std::shared_ptr<pg_conn> connection_;
  Wait wait_;
};

}  // namespace weir
