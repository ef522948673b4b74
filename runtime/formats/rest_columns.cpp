#include "runtime/formats/rest_columns.hpp"

#include <algorithm>
#include <bit>

#include "dsl/limits.hpp"
#include "runtime/formats/json_text.hpp"

namespace weir {
namespace {

/// Walks the members of an object. It reads only within the text and its padding, whatever the text is.
class Members {
 public:
  explicit Members(std::string_view text) : text_(text) {}

  /// Without its quotes.
  std::string_view name;
  /// As JSON.
  std::string_view value;
  /// Whether the value is a string with a backslash in it.
  bool escaped = false;

  bool next() {
    while (at_ < text_.size() && text_[at_] != '"') ++at_;
    std::size_t start = at_ + 1;
    skip_string();
    if (at_ >= text_.size()) return false;
    name = text_.substr(start, at_ - 1 - start);
    while (at_ < text_.size() && (text_[at_] == ':' || is_space(text_[at_]))) ++at_;
    start = at_;
    escaped = false;
    skip_value();
    value = text_.substr(start, at_ - start);
    while (!value.empty() && is_space(value.back())) value.remove_suffix(1);
    return true;
  }

 private:
  static bool is_space(char byte) { return static_cast<unsigned char>(byte) <= ' '; }

  void skip_string() {
    for (++at_; at_ < text_.size();) {
      Chars16 bytes = load<Chars16>(text_.data() + at_);
      unsigned found = bits_of((bytes == '"') | (bytes == '\\'));
      if (found == 0) {
        at_ += sizeof(Chars16);
        continue;
      }
      at_ += static_cast<std::size_t>(std::countr_zero(found)) + 1;
      if (at_ > text_.size() || text_[at_ - 1] == '"') break;
      escaped = true;
      ++at_;
    }
    at_ = std::min(at_, text_.size());
  }

  void skip_value() {
    for (int depth = 0; at_ < text_.size() && (text_[at_] != ',' || depth > 0);) {
      char byte = text_[at_];
      if (byte == '"') {
        skip_string();
        continue;
      }
      if (byte == '{' || byte == '[') ++depth;
      if (byte == '}' || byte == ']') --depth;
      ++at_;
    }
  }

  std::string_view text_;
  std::size_t at_ = 0;
};

std::shared_ptr<Column> null_strings(std::size_t size) {
  auto column = make_column(Type::string(), size);
  std::fill_n(column->data<std::string_view>(), size, std::string_view());
  std::fill_n(column->mutable_validity(), size, 0);
  return column;
}

std::size_t place_of_rest(const Schema& schema) {
  auto is_rest = [](const Field& field) { return field.type.kind == TypeKind::rest; };
  return static_cast<std::size_t>(std::find_if(schema.fields.begin(), schema.fields.end(), is_rest) -
                                  schema.fields.begin());
}

}  // namespace

bool has_rest(const Schema& schema) { return place_of_rest(schema) < schema.fields.size(); }

RestColumns::RestColumns(Schema schema, const std::vector<std::string>& names)
    : input_(std::move(schema)), rest_(place_of_rest(input_)) {
  for (const std::string& name : names) add(name);
}

void RestColumns::add(std::string_view name) {
  if (names_.size() >= limits::columns || places_.contains(name)) return;
  places_.emplace(name, names_.size());
  names_.emplace_back(name);
}

void RestColumns::learn(const Batch& batch) {
  for (std::size_t row = 0; row < batch.rows(); ++row) {
    Members members(batch.columns[rest_]->data<std::string_view>()[batch.slot(row)]);
    while (members.next()) add(members.name);
  }
}

Schema RestColumns::schema() const {
  Schema schema = input_;
  auto place = schema.fields.erase(schema.fields.begin() + static_cast<std::ptrdiff_t>(rest_));
  for (const std::string& name : names_)
    place = schema.fields.insert(place, {json::unescaped(name), Type::string()}) + 1;
  return schema;
}

RestColumns::Expanded RestColumns::expand(const Batch& batch) const {
  const std::size_t rows = batch.rows();
  const Column& rest = *batch.columns[rest_];
  std::vector<std::shared_ptr<Column>> columns(names_.size());
  std::vector<std::uint8_t*> validity;
  for (auto& column : columns) {
    column = null_strings(rows);
    column->retain_text_of(rest);
    validity.push_back(column->mutable_validity());
  }
  Expanded expanded;
  std::shared_ptr<Column> strays;
  for (std::size_t row = 0; row < rows; ++row) {
    Members members(rest.data<std::string_view>()[batch.slot(row)]);
    std::string stray;
    // Fields mostly come in the same order, so the place after the last is tried first.
    for (std::size_t place = 0; members.next(); ++place) {
      std::string_view value = members.value;
      if (value == "null") continue;
      if (place >= names_.size() || names_[place] != members.name) {
        auto found = places_.find(members.name);
        place = found == places_.end() ? names_.size() : found->second;
      }
      if (place == names_.size() || validity[place][row] != 0) {
        if (expanded.first_stray.empty()) expanded.first_stray = members.name;
        stray.append(stray.empty() ? "{\"" : ",\"").append(members.name).append("\":").append(value);
        continue;
      }
      if (value.size() >= 2 && value.front() == '"') {
        value = value.substr(1, value.size() - 2);
        if (members.escaped) {
          char* plain = columns[place]->allocate_text(value.size());
          value = {plain, json::unescape(value, plain)};
        }
      }
      columns[place]->data<std::string_view>()[row] = value;
      validity[place][row] = 1;
    }
    if (stray.empty()) continue;
    if (!strays) strays = null_strings(rows);
    strays->set(row, stray + '}');
  }
  expanded.strays = strays;
  expanded.batch.slots = rows;
  expanded.batch.changes = batch.dense(batch.changes);
  for (std::size_t field = 0; field < batch.columns.size(); ++field) {
    std::vector<ColumnPtr>& out = expanded.batch.columns;
    if (field == rest_) {
      out.insert(out.end(), columns.begin(), columns.end());
    } else {
      out.push_back(batch.dense(batch.columns[field]));
    }
  }
  return expanded;
}

}  // namespace weir
