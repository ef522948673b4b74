#include "cli/admin/site.hpp"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include "cli/admin/page_files.hpp"
#include "cli/monitor/explain.hpp"
#include "cli/monitor/reports.hpp"
#include "runtime/connectors/net/http_server.hpp"

namespace weir {
namespace {

constexpr std::size_t most_connections = 64;

HttpResponse hardened(HttpResponse response) {
  response.headers.insert({
      {"Content-Security-Policy",
       "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
       "base-uri 'none'; "
       "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"},
      {"X-Content-Type-Options", "nosniff"},
      {"Cross-Origin-Resource-Policy", "same-origin"},
      {"Referrer-Policy", "no-referrer"},
      {"Cache-Control", "no-store"},
  });
  return response;
}

HttpResponse json_response(const Json& json) { return {200, json.text() + '\n', "application/json"}; }

std::string content_type_of(std::string_view name) {
  if (name.ends_with(".svg")) return "image/svg+xml";
  return std::string(name.ends_with(".js")    ? "text/javascript"
                     : name.ends_with(".css") ? "text/css"
                                              : "text/html") +
         "; charset=utf-8";
}

HttpResponse health(const Reading& reading) {
  bool well = (reading.phase == JobStatus::Phase::running || reading.phase == JobStatus::Phase::reloading) &&
              reading.waiting_for.empty();
  for (const StepStatus& step : reading.steps) well = well && step.trouble.empty();
  return well ? HttpResponse{200, "ok\n"} : HttpResponse{503, explain(reading) + '\n'};
}

Json history_json(const std::vector<Monitor::Point>& history) {
  std::vector<Json> points;
  points.reserve(history.size());
  for (const Monitor::Point& point : history) {
    points.emplace_back(
        std::vector<Json>{point.time / millisecond, point.rate_in, point.rate_out, point.lag});
  }
  return points;
}

}  // namespace

AdminSite::AdminSite(AdminAccess access) : access_(std::move(access)) {
  HttpHandlers handlers;
  handlers.max_body_bytes = 0;
  handlers.screen = [this](const HttpRequest& request) -> std::optional<HttpResponse> {
    std::optional<HttpResponse> refusal = access_.refusal(request);
    if (!refusal) return std::nullopt;
    return hardened(*refusal);
  };
  handlers.handle = [this](const HttpRequest& request, const Respond& respond) {
    respond(hardened(answer(std::string_view(request.target).substr(0, request.target.find('?')))));
  };
  server_ =
      serve_http({.address = access_.address, .max_connections = most_connections}, std::move(handlers));
}

AdminSite::~AdminSite() = default;

void AdminSite::show(std::shared_ptr<const Monitor> monitor) {
  std::scoped_lock lock(mutex_);
  monitor_ = std::move(monitor);
}

void AdminSite::close() { server_.reset(); }

std::string AdminSite::url() const { return "http://" + server_->address().text() + "/"; }

HttpResponse AdminSite::answer(std::string_view path) {
  if (path.starts_with('/')) path.remove_prefix(1);
  if (path.empty()) path = "index.html";
  if (std::string_view file = page_file(path); !file.empty())
    return {200, std::string(file), content_type_of(path)};

  std::scoped_lock lock(mutex_);
  if (!monitor_) return {503, "The job is starting.\n"};
  if (path == "metrics")
    return {200, metrics_text(monitor_->read()), "text/plain; version=0.0.4; charset=utf-8"};
  if (path == "healthz") return health(monitor_->read());
  if (path == "status") return json_response(status_json(monitor_->read()));
  if (path == "history") return json_response(history_json(monitor_->history()));

  // results/STEP/COLUMN, both by number.
  std::vector<std::string> parts = absl::StrSplit(std::string(path), '/');
  std::size_t step = 0;
  std::size_t column = 0;
  if (parts.size() == 3 && parts[0] == "results" && absl::SimpleAtoi(parts[1], &step) &&
      absl::SimpleAtoi(parts[2], &column)) {
    PlanPtr plan = monitor_->read().plan;
    if (step < plan->steps.size() && plan->steps[step].as<WindowStep>())
      return json_response(charts_.json({plan, step}, column));
  }
  return {404, "try /, /status, /metrics or /healthz\n"};
}

}  // namespace weir
