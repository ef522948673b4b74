// A connector's keys, checked against the key table, with variables and defaults filled in and paths
// made absolute.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "dsl/types.hpp"

namespace weir {

class Settings {
 public:
  using List = std::vector<std::string>;
  using Table = std::map<std::string, std::string>;
  /// Durations are Micros and sizes are bytes. A key of an inline table with fixed keys is "tls.cert".
  using Entry = std::variant<bool, std::int64_t, std::string, List, Table>;

  void set(std::string key, Entry entry) { entries_.insert_or_assign(std::move(key), std::move(entry)); }
  bool has(std::string_view key) const { return entries_.contains(key); }

  /// An absent key reads as false, zero or empty.
  bool flag(std::string_view key) const { return get<bool>(key); }
  std::int64_t number(std::string_view key) const { return get<std::int64_t>(key); }
  std::string text(std::string_view key) const { return get<std::string>(key); }
  List list(std::string_view key) const { return get<List>(key); }
  Table table(std::string_view key) const { return get<Table>(key); }

  const std::map<std::string, Entry, std::less<>>& entries() const { return entries_; }
  bool operator==(const Settings&) const = default;

 private:
  template <class T>
  T get(std::string_view key) const {
    auto found = entries_.find(key);
    return found == entries_.end() ? T{} : std::get<T>(found->second);
  }

  std::map<std::string, Entry, std::less<>> entries_;
};

}  // namespace weir
