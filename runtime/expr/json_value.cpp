// json_value: one scalar out of a JSON text, with numbers as they were written. Anything else is NULL.
#include <simdjson.h>

#include "dsl/expr/json_path.hpp"
#include "runtime/expr/kernel.hpp"

namespace weir::expr {
namespace {

namespace json = simdjson::ondemand;

static_assert(Buffer::padding >= simdjson::SIMDJSON_PADDING);

class JsonValue {
 public:
  explicit JsonValue(JsonPath path) : path_(std::move(path)) {}

  std::optional<Text> read(TextWriter& out, Text text) {
    json::document document;
    json::value value;
    if (text.empty() ||
        failed(parser_.iterate(text.data(), text.size(), text.size() + Buffer::padding).get(document)) ||
        failed(document.get_value().get(value))) {
      return std::nullopt;
    }
    for (const auto& step : path_) {
      const auto* member = std::get_if<std::string>(&step);
      auto next =
          member != nullptr ? value.find_field_unordered(*member) : value.at(std::get<std::size_t>(step));
      if (failed(std::move(next).get(value))) return std::nullopt;
    }
    Text token = value.raw_json_token();
    if (token.starts_with('"')) {
      if (failed(value.get_string().get(token))) return std::nullopt;
      out.append_unpadded(token);
      return out.finish();
    }
    token = token.substr(0, token.find_last_not_of(" \t\r\n") + 1);
    if (token != "true" && token != "false" && failed(value.get_double().error())) return std::nullopt;
    return out.borrow(token);
  }

 private:
  static bool failed(simdjson::error_code code) { return code != simdjson::SUCCESS; }

  JsonPath path_;
  json::parser parser_;
};

Kernel make_json_value(const Site& site) {
  const auto path = parse_json_path(std::get<std::string>(site.call.arguments[1]->literal));
  const auto reader = std::make_shared<JsonValue>(path.value_or(JsonPath{}));
  return row_kernel([reader](TextWriter& out, Text text) { return reader->read(out, text); });
}

}  // namespace

void add_json_kernels(KernelTable& table) { table.emplace("json_value", make_json_value); }

}  // namespace weir::expr
