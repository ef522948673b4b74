// Rows as POST requests, one at a time and in order. A request is repeated until it gets a 2xx answer.
// Messages name the host alone, since the rest of a URL often holds a token.
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <fmt/core.h>
#include <poll.h>

#include <algorithm>
#include <charconv>

#include "dsl/http_url.hpp"
#include "runtime/connectors/sinks/http_response.hpp"
#include "runtime/connectors/sinks/text_sink.hpp"
#include "runtime/formats/row_printer.hpp"
#include "runtime/formats/text.hpp"

namespace weir {
namespace {

constexpr std::chrono::seconds longest_retry_after{60};

std::string content_type_of(Format format) {
  if (format == Format::json) return "application/x-ndjson";
  return format == Format::table ? "text/plain; charset=utf-8" : "text/csv; charset=utf-8";
}

/// All of a request's head but its length.
std::string head_of(const HttpUrl& url, Format format, const Settings::Table& headers) {
  Settings::Table usual{
      {"Host", url.authority}, {"Content-Type", content_type_of(format)}, {"User-Agent", "weir"}};
  if (!url.credentials.empty()) usual["Authorization"] = "Basic " + absl::Base64Escape(url.credentials);
  std::string head = fmt::format("POST {} HTTP/1.1\r\n", url.target);
  for (const auto& header : headers) {
    std::erase_if(usual,
                  [&](const auto& other) { return absl::EqualsIgnoreCase(header.first, other.first); });
  }
  usual.insert(headers.begin(), headers.end());
  for (const auto& [name, value] : usual) head += fmt::format("{}: {}\r\n", name, value);
  return head;
}

bool is_passing(unsigned status) { return status >= 500 || status == 408 || status == 425 || status == 429; }

class HttpSink final : public TextSink {
 public:
  explicit HttpSink(const ConnectorContext& context) : TextSink(context) {
    const Settings& settings = sink_of(context).settings;
    HttpUrl url = HttpUrl::parse(settings.text("url"));
    endpoint_ = {url.host, url.port, url.secure ? tls_client_context(settings.text("ca")) : nullptr};
    head_ = head_of(url, format(), settings.table("headers"));
    batch_bytes_ = static_cast<std::size_t>(settings.number("batch_size"));
    timeout_ = Patience(settings.number("timeout") / millisecond);
    try {
      connection_.emplace(endpoint_, std::stop_token());
    } catch (const HandshakeRefused& refused) {
      throw Failure(refused.what());
    }
  }

  void begin(const Saved&, std::stop_token) override {}
  std::string saved() const override { return {}; }

 private:
  void put(std::string_view rows, const std::stop_token& stop) override {
    while (!rows.empty()) outage().retry(stop, [&] { rows.remove_prefix(post_some(rows, stop)); });
  }

  /// The most whole rows that fit in a request, and at least one.
  std::size_t size_of_batch(std::string_view rows) const {
    const std::size_t room = batch_bytes_ - std::min(batch_bytes_, header().size());
    if (rows.size() <= room) return rows.size();
    std::size_t size = 0;
    // Coming near in one step saves walking every row.
    if (std::size_t near = size_of_rows_covering(rows, room - room / 16, format()); near <= room) size = near;
    do {
      std::size_t row = size_of_rows_covering(rows.substr(size), 1, format());
      if (size > 0 && size + row > room) break;
      size += row;
    } while (size < room);
    return size;
  }

  /// Returns how many bytes of `rows` the server has taken.
  std::size_t post_some(std::string_view rows, const std::stop_token& stop) {
    for (;;) {
      std::string_view body = rows.substr(0, size_of_batch(rows));
      HttpAnswer answer = post(body, stop);
      if (answer.status / 100 == 2) return body.size();
      if (answer.status != 413 || size_of_rows_covering(body, 1, format()) == body.size())
        refuse(answer, stop);
      batch_bytes_ = header().size() + body.size() / 2;
    }
  }

  [[noreturn]] void refuse(const HttpAnswer& answer, const std::stop_token& stop) {
    std::string cause = fmt::format("{} answers {}", endpoint_.text(), answer.status);
    // Masked before it is cut short, which could leave half of a secret.
    if (!answer.body.empty()) cause += ": " + shown(trimmed(context().step.plan->redact(answer.body)));
    // A bounded job can be run again. A live one holds its rows until the server or the job is put right.
    if (!is_passing(answer.status) && !context().step.plan->live()) throw Failure(cause);
    outage().begin(cause);
    unsigned seconds = 0;
    std::from_chars(answer.retry_after.data(), answer.retry_after.data() + answer.retry_after.size(),
                    seconds);
    wait_for(-1, 0, std::min(std::chrono::seconds(seconds), longest_retry_after), stop);
    throw Unreachable(cause);
  }

  HttpAnswer post(std::string_view rows, const std::stop_token& stop) {
    if (connection_) {
      // A server may close a connection that has been idle, which is no outage.
      try {
        return exchange(rows, stop);
      } catch (const Unreachable&) {
        if (timed_out_) throw;
      }
    }
    connection_.emplace(endpoint_, stop);
    return exchange(rows, stop);
  }

  /// Keeps the connection only if it is fit for another request.
  HttpAnswer exchange(std::string_view rows, const std::stop_token& stop) {
    ClientConnection connection = std::move(*std::exchange(connection_, std::nullopt));
    timed_out_ = false;
    auto wait = [&](short events) {
      Patience first = std::min(timeout_, stall_patience);
      if (wait_for(connection.descriptor(), events, first, stop)) return;
      std::string cause = endpoint_.text() + " is not answering";
      outage().begin(cause);
      timed_out_ = !wait_for(connection.descriptor(), events, timeout_ - first, stop);
      if (timed_out_) throw Unreachable(cause);
    };
    request_.assign(head_).append(fmt::format("Content-Length: {}\r\n\r\n", header().size() + rows.size()));
    request_.append(header()).append(rows);
    bool sent = true;
    try {
      connection.send(request_, wait);
    } catch (const ConnectionLost&) {
      sent = false;  // A server that refuses a request may say why and close, without reading it all.
    }
    HttpAnswer answer = read_http_answer(connection, wait);
    if (!sent && answer.status / 100 == 2) throw ConnectionLost(endpoint_.text(), EPIPE);
    if (sent && answer.reusable) connection_ = std::move(connection);
    return answer;
  }

  Endpoint endpoint_;
  std::string head_;
  std::size_t batch_bytes_ = 0;
  Patience timeout_{};
  std::optional<ClientConnection> connection_;
  bool timed_out_ = false;
  std::string request_;
};

}  // namespace

std::unique_ptr<Sink> open_http_sink(const ConnectorContext& context, const Saved&) {
  return std::make_unique<HttpSink>(context);
}

}  // namespace weir
