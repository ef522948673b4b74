// Errors are values: no call of the public interface throws, short of running out of memory.
#pragma once

#include <string>
#include <utility>
#include <variant>

namespace weir {

struct Error {
  /// For people, as the weir command would print it.
  std::string message;
};

/// A value, or the reason why there is none. Test it before you use it.
template <class T = std::monostate>
class [[nodiscard]] Expected {
 public:
  Expected() = default;
  Expected(T value) : content_(std::in_place_index<0>, std::move(value)) {}
  Expected(Error error) : content_(std::in_place_index<1>, std::move(error)) {}

  explicit operator bool() const { return content_.index() == 0; }
  T& operator*() { return std::get<0>(content_); }
  const T& operator*() const { return std::get<0>(content_); }
  T* operator->() { return &**this; }
  const T* operator->() const { return &**this; }
  const Error& error() const { return std::get<1>(content_); }

 private:
  std::variant<T, Error> content_;
};

}  // namespace weir
