// Aggregates that a host application registers. A record is empty, or what Accumulator::save gave as a text.
#include "runtime/data/decimal.hpp"
#include "runtime/operators/aggregates/state.hpp"

namespace weir {
namespace {

struct Custom {
  /// Null until the group's first row.
  using State = std::unique_ptr<Accumulator>;
  using Input = AnyValue;
  const AggregateFunction* function;
  Row arguments;

  Accumulator& made(State& state) const {
    if (!state) state = function->make();
    return *state;
  }

  void add(State& state, AnyValue, const InputRow& row) {
    arguments.clear();
    for (const Column* column : row.input.arguments) {
      if (column->is_null(row.slot)) return;
      arguments.push_back(column->get(row.slot));
    }
    // A call without arguments has a column only for its FILTER.
    made(state).add(std::span(arguments).first(std::min(arguments.size(), function->arguments.size())));
  }
  void merge(State& state, const State& other) const {
    if (other) made(state).merge(*other);
  }
  void finish(State& state, Result& result) const {
    Value value = made(state).result();
    if (auto* number = std::get_if<Decimal>(&value)) {
      Type type = result.call().type;
      auto unscaled = decimal::rescale(number->unscaled, number->scale, type.scale);
      if (!unscaled || (type.kind == TypeKind::decimal && !decimal::fits(*unscaled, type.precision)))
        result.overflow();
      *number = {*unscaled, type.scale};
    }
    result.set_value(value);
  }
  /// An Accumulator doesn't tell its size.
  std::size_t heap(const State& state) const { return state ? 64 : 0; }
  void write(const State& state, Buffer& out, Purpose) const {
    if (state) append_text(out, state->save());
  }
  void merge_record(State& state, Reader& reader) const {
    if (reader.at_end()) return;
    State saved = function->make();
    saved->load(reader.get_text());
    if (state) return state->merge(*saved);
    state = std::move(saved);
  }
};

}  // namespace

AggregateStatePtr make_custom(const AggregateCall& call) { return state_of(Custom{call.custom, {}}); }

}  // namespace weir
