// The keys of [source.NAME].
#include <fmt/core.h>

#include "dsl/declaration.hpp"
#include "dsl/keys/key.hpp"

namespace weir {

std::vector<Key> source_keys() {
  using enum ValueKind;
  constexpr std::string_view parsed = "file stdin tcp http kafka";
  constexpr std::string_view servers = "tcp http";
  // clang-format off
  return {
      {.name = "type", .kind = choice, .doc = "Where rows come from.",
       .choices = "file stdin tcp http kafka generator actor", .required = R"("file")", .mistaken = "connector kind"},
      {.name = "columns", .kind = list, .doc = R"(Each is "name type" or "field type AS name". A last "*" carries the other fields along.)",
       .required = R"(["id int", "ts timestamp"])", .mistaken = "schema fields"},
      {.name = "event_time", .kind = text, .doc = "The timestamp column that windows go by.", .mistaken = "time rowtime timestamp time_column"},
      {.name = "watermark_delay", .kind = duration, .doc = "How far behind the newest row another may come without being late.",
       .mistaken = "watermark delay out_of_orderness"},
      {.name = "idle_timeout", .kind = duration, .doc = "A partition that is silent this long stops holding the others back.", .least = 1},
      {.name = "max_ahead", .kind = duration, .doc = "A row further ahead of the wall clock does not move the watermark.", .fallback = "1m"},
      {.name = "on_error", .kind = choice, .doc = "What a bad row does when no step reads NAME.rejected.", .fallback = "fail", .choices = "fail skip"},

      {.name = "format", .kind = choice, .types = parsed, .doc = "By default, what a file's extension says.", .choices = "csv json"},
      {.name = "header", .kind = flag, .types = parsed, .doc = "Whether CSV starts with the names of its columns.", .fallback = "true"},
      {.name = "delimiter", .kind = text, .types = parsed, .doc = "The character between CSV cells. By default the header shows it.",
       .mistaken = "separator sep"},
      {.name = "decimal_mark", .kind = choice, .types = parsed, .doc = "Settles what 1,234 means; the other mark may then separate thousands.",
       .choices = ". ,", .mistaken = "decimal decimal_separator"},
      {.name = "encoding", .kind = text, .types = parsed, .doc = R"(The input's character set if it is not UTF-8, such as "GBK".)", .mistaken = "charset"},
      {.name = "null", .kind = list, .types = parsed, .doc = "Spellings of NULL besides the empty cell.", .mistaken = "null_values na"},

      {.name = "path", .kind = path, .types = "file", .doc = "A file or a glob.", .required = R"("orders.csv")", .mistaken = "file filename paths"},
      {.name = "follow", .kind = flag, .types = "file", .doc = "Keep reading as files grow and appear.", .fallback = "false", .mistaken = "tail watch"},

      {.name = "listen", .kind = listen, .types = servers, .doc = "host:port, or a bare port on loopback.", .required = "9000", .mistaken = "port address bind"},
      {.name = "token", .kind = text, .types = servers, .doc = "What senders must present.", .secret = true},
      {.name = "tls", .kind = group, .types = servers, .doc = "Serve over TLS."},
      {.name = "tls.cert", .kind = path, .types = servers, .doc = "The certificate chain, as PEM.", .required = R"("server.crt")"},
      {.name = "tls.key", .kind = path, .types = servers, .doc = "The private key, as PEM.", .required = R"("server.key")"},

      {.name = "brokers", .kind = list, .types = "kafka", .doc = "Bootstrap servers, as host:port.", .required = R"("localhost:9092")",
       .mistaken = "bootstrap_servers servers"},
      {.name = "topic", .kind = text, .types = "kafka", .doc = "The topic to read.", .required = R"("orders")"},
      {.name = "group", .kind = text, .types = "kafka", .doc = "The consumer group that offsets are committed to.", .mistaken = "group_id"},
      {.name = "start", .kind = text, .types = "kafka", .doc = "Where to begin without a checkpoint."},
      {.name = "options", .kind = table, .types = "kafka", .doc = "librdkafka properties.", .mistaken = "properties", .secret = true},

      {.name = "rate", .kind = integer, .types = "generator", .doc = "Rows a second. Without it, as fast as the job takes them.", .least = 1},
      {.name = "rows", .kind = integer, .types = "generator", .doc = "How many rows to make. Without it, the source is live.", .mistaken = "count limit"},
      {.name = "seed", .kind = integer, .types = "generator", .doc = "The same seed gives the same rows.", .fallback = "0"},
  };
  // clang-format on
}

void check_source_keys(Declaration& source) {
  const Settings& settings = source.settings;
  bool glob = settings.text("path").find_first_of("*?[") != std::string::npos;
  if (glob && settings.flag("follow") && source.given("event_time") && !source.given("idle_timeout")) {
    source.error("follow", "a followed glob with event_time needs idle_timeout",
                 R"(a file that has stopped growing would hold every window open; add idle_timeout = "1m")");
  }
  if (settings.has("token") && settings.text("token").empty()) {
    source.error("token", "the token is empty", "give it a value, or remove the key");
  }
}

}  // namespace weir
