// The `http` source. A request's body is a stream of its own, and is taken whole or not at all, so it is
// decoded before it is answered. With a state_dir, the answer waits until the input log has been synced.
#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include "runtime/connectors/net/http_server.hpp"
#include "runtime/connectors/sources/decompressor.hpp"
#include "runtime/connectors/sources/logged_connector.hpp"
#include "runtime/connectors/sources/record_cutter.hpp"

namespace weir {
namespace {

/// Clients that outrun the job get a 429 beyond this.
constexpr std::size_t waiting_bytes = 16 << 20;

HttpResponse try_again(int status, std::string_view cause) {
  return {.status = status, .body = fmt::format("{}; try again\n", cause), .headers = {{"Retry-After", "1"}}};
}

std::optional<Compression> compression_in(const HttpRequest& request) {
  std::string name = absl::AsciiStrToLower(std::string(request.header("content-encoding")));
  if (name.empty() || name == "identity") return Compression::none;
  if (name == "gzip") return Compression::gzip;
  if (name == "zstd") return Compression::zstd;
  return std::nullopt;
}

/// Stops soon after the limit on a request.
Buffer expand(std::string_view packed, Compression compression) {
  auto text = decompress(compression, [&](char* out, std::size_t size) {
    std::size_t count = packed.copy(out, size);
    packed.remove_prefix(count);
    return count;
  });
  constexpr std::size_t step = 64 << 10;
  Buffer body;
  while (body.size() <= limits::request_bytes) {
    std::size_t count = text->read(body.extend(step), step);
    body.resize(body.size() - step + count);
    if (count == step) continue;
    text->finish();
    break;
  }
  return body;
}

class HttpSource final : public LoggedConnector {
 public:
  HttpSource(const SetupPtr& setup, SavedPositions saved)
      : LoggedConnector(setup, saved, {.care = InputLog::Care::synced, .inbox_bytes = waiting_bytes}) {
    server_ = serve_http(
        listen_options(setup->settings()),
        {[this](const HttpRequest& request) { return screen(request); },
         [this](HttpRequest request, const Respond& respond) { handle(std::move(request), respond); }});
  }

  /// Answers that wait for the log must be given while there is still a server to carry them.
  ~HttpSource() override { close_log(); }

  void drain() override { end_input(); }
  std::string address() const override { return server_->address().text(); }

 private:
  std::optional<HttpResponse> screen(const HttpRequest& request) const {
    std::string token = setup()->settings().text("token");
    if (!token.empty() && !request.bears(token)) {
      return HttpResponse{.status = 401,
                          .body = "send the token as \"Authorization: Bearer TOKEN\"\n",
                          .headers = {{"WWW-Authenticate", "Bearer"}}};
    }
    if (request.method != "POST")
      return HttpResponse{.status = 405, .body = "POST rows here\n", .headers = {{"Allow", "POST"}}};
    // Any web page can make a browser post to a port on loopback, but the browser then says so.
    if (token.empty() && !request.header("origin").empty()) {
      return HttpResponse{403, "a web page may post rows only if the source has a token\n"};
    }
    if (!compression_in(request)) return HttpResponse{415, "Content-Encoding may be gzip or zstd\n"};
    return std::nullopt;
  }

  void handle(HttpRequest request, const Respond& respond) {
    if (inbox().full()) return respond(try_again(429, "the job is behind"));
    SetupPtr now = setup();
    Origin origin{"request from " + request.peer};
    Piece piece;
    try {
      if (Compression compression = compression_in(request).value_or(Compression::none);
          compression != Compression::none) {
        request.body = expand(request.body.view(), compression);
      }
      if (request.body.size() > limits::request_bytes) {
        return respond(
            {413, fmt::format("a request's body may expand to {} bytes at most\n", limits::request_bytes)});
      }
      piece = Piece::of(RecordCutter(setup_for(request, now)).cut(std::move(request.body), Input::ended), {},
                        std::make_shared<Origin>(origin));
      if (!piece.records.fault.empty()) throw Failure(piece.records.fault);
      piece.decode_records(*now->decoder);
    } catch (const Failure& failure) {
      return refuse(1, failure.what(), respond);
    }
    const std::vector<BadRow>& bad = piece.decoded.bad;
    if (!bad.empty() && !now->context.step->side_output_used) {
      std::size_t line = 1 + piece.records.skipped_lines + bad[0].line;
      return refuse(bad.size(), fmt::format("line {}: {}", line, bad[0].reason), respond);
    }
    piece.decode = [used = now->decoder](Piece& self, const DecoderPtr& decoder) {
      if (decoder != used) self.decode_records(*decoder);
    };
    take(std::move(piece), origin, respond);
  }

  /// Content-Type, where it names a format, overrides the source's. Only cutting depends on which it is.
  const SourceSetup& setup_for(const HttpRequest& request, const SetupPtr& now) {
    std::string type = absl::AsciiStrToLower(std::string(request.header("content-type")));
    bool is_csv = now->spec().format == Format::csv;
    if (type.find(is_csv ? "json" : "csv") == std::string::npos) return *now;
    if (other_format_.context.step.plan != now->context.step.plan) {
      Step step = *now->context.step;
      std::get<SourceStep>(step.spec).format = is_csv ? Format::json : Format::csv;
      other_format_ = {now->context,
                       std::make_shared<const Decoder>(step, now->context.step.plan->time_zone)};
    }
    return other_format_;
  }

  void take(Piece piece, const Origin& origin, const Respond& respond) {
    HttpResponse taken{200,
                       fmt::format("{{\"accepted\":{},\"rejected\":{}}}\n", piece.decoded.rows.slots,
                                   piece.decoded.bad.size()),
                       "application/json"};
    auto synced = [this, respond, taken](const std::string& fault) {
      if (fault.empty()) return respond(taken);
      inbox().push(Piece::failure(fault));
      respond(try_again(503, "the rows could not be stored"));
    };
    try {
      if (!offer(std::move(piece), origin, synced)) respond(try_again(503, "the job is stopping"));
    } catch (const Failure& failure) {
      setup()->log(Severity::error, fmt::format("refusing requests: {}", failure.what()));
      respond(try_again(503, "the rows could not be stored"));
    }
  }

  void refuse(std::size_t bad_rows, std::string_view cause, const Respond& respond) {
    if (refusals_++ == 0) setup()->log(Severity::warning, fmt::format("refused a request: {}", cause));
    Piece count;
    count.refused_rows = bad_rows;
    offer(std::move(count), {});
    respond({400, fmt::format("{}\nNo row of this request was taken.\n", cause)});
  }

  SourceSetup other_format_;
  std::uint64_t refusals_ = 0;
  std::unique_ptr<HttpServer> server_;
};

}  // namespace

ConnectorPtr open_http(const SetupPtr& setup, SavedPositions saved) {
  return std::make_unique<HttpSource>(setup, saved);
}

}  // namespace weir
