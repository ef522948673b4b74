#include "cli/json.hpp"

#include <fmt/core.h>

#include <cmath>

#include "runtime/formats/print_value.hpp"

namespace weir {

Json::Json(std::string_view text) : text_(json_string(text)) {}

Json::Json(double number) {
  if (std::isfinite(number)) text_ = fmt::format("{}", number);
}

Json Json::object(const std::vector<Member>& members) {
  Json made;
  made.text_ = "{";
  for (const auto& [name, value] : members) made.append(json_string(name) + ':' + value.text_);
  made.text_ += '}';
  return made;
}

void Json::append(std::string_view item) {
  if (text_.size() > 1) text_ += ',';
  text_ += item;
}

}  // namespace weir
