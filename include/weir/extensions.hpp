// Functions, aggregates and triggers that a host application registers in C++ and names in TOML.
// They are called from several threads at once. An exception fails the job with its message.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weir/value.hpp"

namespace weir {

struct ScalarFunction {
  std::vector<Type> arguments;
  Type result;
  std::function<Value(std::span<const Value>)> call;
};

/// The running state of one aggregate for one key. Rows with a NULL argument never reach it.
class Accumulator {
 public:
  virtual ~Accumulator() = default;
  virtual void add(std::span<const Value> arguments) = 0;
  /// `other` was made by the same AggregateFunction.
  virtual void merge(const Accumulator& other) = 0;
  virtual Value result() const = 0;
  virtual std::string save() const = 0;
  virtual void load(std::string_view saved) = 0;
};

struct AggregateFunction {
  std::vector<Type> arguments;
  Type result;
  std::function<std::unique_ptr<Accumulator>()> make;
};

/// Asked after each row of a global window, with the row that the window would emit. `state` belongs to
/// the key, starts empty and is checkpointed.
using TriggerFunction = std::function<bool(std::span<const Value> result, std::string& state)>;

/// Keyed by lower-case name.
struct Extensions {
  std::map<std::string, ScalarFunction, std::less<>> functions;
  std::map<std::string, AggregateFunction, std::less<>> aggregates;
  std::map<std::string, TriggerFunction, std::less<>> triggers;
};

}  // namespace weir
