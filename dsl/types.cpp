#include "dsl/types.hpp"

#include <fmt/core.h>

namespace weir {

std::string to_string(Type type) {
  switch (type.kind) {
    case TypeKind::boolean: return "bool";
    case TypeKind::integer: return "int";
    case TypeKind::floating: return "float";
    case TypeKind::decimal: return fmt::format("decimal({},{})", type.precision, type.scale);
    case TypeKind::string: return "string";
    case TypeKind::timestamp: return "timestamp";
    case TypeKind::rest: break;
  }
  return "other fields";
}

Micros Duration::elapsed() const {
  switch (unit) {
    case Unit::micros: return count;
    case Unit::days: return count * day;
    case Unit::weeks: return count * 7 * day;
    case Unit::months: break;
  }
  return count * 30 * day;
}

std::string_view name_of(Change change) {
  switch (change) {
    case Change::insert: return "insert";
    case Change::update_before: return "update_before";
    case Change::update_after: return "update_after";
    case Change::remove: break;
  }
  return "delete";
}

}  // namespace weir
