#include "dsl/declaration.hpp"

namespace weir {

Declaration::Declaration(std::string table_kind, std::string step_name, Place header,
                         Diagnostics& diagnostics)
    : kind(std::move(table_kind)), name(std::move(step_name)), place(header), diagnostics_(&diagnostics) {}

bool Declaration::faulty(std::string_view key) const {
  auto found = written.find(key);
  return found != written.end() && found->second.faulty;
}

std::string Declaration::word(std::string_view key) const {
  auto found = written.find(key);
  return found == written.end() ? std::string() : found->second.word;
}

const std::vector<Text>& Declaration::texts(std::string_view key) const {
  static const std::vector<Text> none;
  auto found = written.find(key);
  return found == written.end() ? none : found->second.texts;
}

void Declaration::error(std::string_view key, std::string message, std::string hint) {
  auto found = written.find(key);
  diagnostics_->error(found == written.end() ? place : found->second.value, std::move(message),
                      std::move(hint));
}

}  // namespace weir
