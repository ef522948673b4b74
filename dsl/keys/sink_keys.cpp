// The keys of [sink.NAME].
#include <fmt/core.h>

#include "dsl/declaration.hpp"
#include "dsl/keys/key.hpp"

namespace weir {

std::vector<Key> sink_keys() {
  using enum ValueKind;
  // clang-format off
  return {
      {.name = "type", .kind = choice, .doc = "Where rows go.",
       .choices = "stdout file tcp http kafka postgres discard actor", .required = R"("stdout")", .mistaken = "connector kind"},
      {.name = "format", .kind = choice, .types = "stdout file tcp http kafka discard",
       .doc = "By default, what a file's extension says, or a table on a terminal.", .choices = "csv json table excel"},

      {.name = "path", .kind = path, .types = "file", .doc = "The file, or with roll the folder of parts.", .required = R"("out.csv")",
       .mistaken = "file filename"},
      {.name = "roll", .kind = group, .types = "file", .doc = "Write a folder of parts, and start a new one by size or time."},
      {.name = "roll.size", .kind = size, .types = "file", .doc = "The size at which a part ends.", .least = 1, .shorthand = true},
      {.name = "roll.every", .kind = duration, .types = "file", .doc = "The age at which a part ends.", .least = 1,
       .mistaken = "time interval", .shorthand = true},

      {.name = "connect", .kind = address, .types = "tcp", .doc = "host:port.", .required = R"("localhost:9000")", .mistaken = "address host"},

      {.name = "url", .kind = text, .types = "http", .doc = "Where rows are posted.", .required = R"("https://example.com/rows")", .secret = true},
      {.name = "headers", .kind = table, .types = "http", .doc = "Added to each request.", .secret = true},

      {.name = "brokers", .kind = list, .types = "kafka", .doc = "Bootstrap servers, as host:port.", .required = R"("localhost:9092")",
       .mistaken = "bootstrap_servers servers"},
      {.name = "topic", .kind = text, .types = "kafka", .doc = "The topic to write.", .required = R"("totals")"},
      {.name = "key", .kind = list, .types = "kafka", .doc = "The columns that make a record's key."},
      {.name = "options", .kind = table, .types = "kafka", .doc = "librdkafka properties.", .mistaken = "properties", .secret = true},

      {.name = "url", .kind = text, .types = "postgres", .doc = "A libpq connection string.", .required = R"("postgresql://localhost/shop")",
       .mistaken = "dsn connection", .secret = true},
      {.name = "table", .kind = text, .types = "postgres", .doc = "Created if it is missing.", .required = R"("totals")"},
      {.name = "key", .kind = list, .types = "postgres", .doc = "The columns to upsert by. Without it, rows are appended.", .mistaken = "primary_key"},
  };
  // clang-format on
}

void check_sink_keys(Declaration& sink, const Schema* input) {
  if (input && input->updating && sink.settings.text("type") == "postgres" && !sink.given("key")) {
    sink.error("input", "this input updates its rows, so the table needs a key to find them by",
               R"(add key = ["..."] with the columns that identify a row)");
  }
}

}  // namespace weir
