// JSON text, built from the inside out. A Json always holds one whole, valid value.
#pragma once

#include <concepts>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace weir {

class Json {
 public:
  using Member = std::pair<std::string_view, Json>;

  /// null.
  Json() = default;
  Json(std::string_view text);
  Json(const std::string& text) : Json(std::string_view(text)) {}
  Json(const char* text) : Json(std::string_view(text)) {}
  Json(bool flag) : text_(flag ? "true" : "false") {}
  /// null unless finite.
  Json(double number);
  template <std::integral Integer>
  Json(Integer number) : text_(std::to_string(number)) {}
  template <class T>
  Json(const std::optional<T>& value) : Json(value ? Json(*value) : Json()) {}
  template <class T>
  Json(const std::vector<T>& items) : text_("[") {
    for (const T& item : items) append(Json(item).text_);
    text_ += ']';
  }

  static Json object(const std::vector<Member>& members);

  const std::string& text() const { return text_; }

 private:
  /// To an array or object that is still open.
  void append(std::string_view item);

  std::string text_ = "null";
};

}  // namespace weir
