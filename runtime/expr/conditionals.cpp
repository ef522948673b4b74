// The forms that evaluate an operand only for the rows that still need it, so that a branch not taken can't
// fail.
#include <algorithm>
#include <numeric>

#include "runtime/expr/node.hpp"

namespace weir::expr {
namespace {

/// The numbers of the rows, out of `rows`, that are `wanted`.
template <class Wanted>
Selection rows_where(std::size_t rows, Wanted wanted) {
  Selection found(rows);
  std::size_t count = 0;
  for (std::uint32_t row = 0; row < rows; ++row) {
    found[count] = row;
    count += wanted(row) ? 1 : 0;
  }
  found.resize(count);
  return found;
}

Vector evaluate_at(Node& node, const Frame& frame, const Selection& rows) {
  if (rows.size() == frame.rows) return node.evaluate(frame);
  if (frame.slots == nullptr) return node.evaluate({frame.batch, rows.data(), rows.size(), frame.now});
  Selection slots(rows.size());
  for (std::size_t i = 0; i < rows.size(); ++i) slots[i] = frame.slots[rows[i]];
  return node.evaluate({frame.batch, slots.data(), slots.size(), frame.now});
}

/// Evaluates `node` for `rows` of the frame, into those rows of `out`.
void fill(Column& out, Node& node, const Frame& frame, const Selection& rows) {
  if (rows.empty()) return;
  const Vector vector = evaluate_at(node, frame, rows);
  with_storage(out.storage(), [&]<class T>(T) {
    const Values<T> values(vector);
    T* const data = out.data<T>();
    for (std::size_t i = 0; i < rows.size(); ++i) data[rows[i]] = values[i];
  });
  out.retain_text_of(*vector.column);
  const std::uint8_t* const given = vector.column->validity();
  if (given == nullptr && out.validity() == nullptr) return;
  std::uint8_t* const valid = out.mutable_validity();
  const std::size_t mask = vector.mask();
  for (std::size_t i = 0; i < rows.size(); ++i) valid[rows[i]] = given == nullptr ? 1 : given[i & mask];
}

class Conditional : public Node {
 public:
  Conditional(const Expr& call, std::vector<NodePtr> operands)
      : type_(call.type), operands_(std::move(operands)) {}

 protected:
  Type type_;
  std::vector<NodePtr> operands_;
};

class Case final : public Conditional {
 public:
  using Conditional::Conditional;

  Vector evaluate(const Frame& frame) override {
    Node& otherwise = *operands_.back();
    const auto out =
        otherwise.harmless ? spread(otherwise.evaluate(frame), frame.rows) : make_column(type_, frame.rows);
    Selection open(frame.rows);
    std::iota(open.begin(), open.end(), 0);
    Selection taken;
    for (std::size_t i = 0; i + 1 < operands_.size() && !open.empty(); i += 2) {
      const Vector condition = evaluate_at(*operands_[i], frame, open);
      const Values<Int> holds(condition);
      taken.resize(open.size());
      std::size_t count = 0;
      for (std::size_t j = 0; j < open.size(); ++j) {
        taken[count] = open[j - count] = open[j];
        count += static_cast<std::size_t>(holds[j]);
      }
      taken.resize(count);
      open.resize(open.size() - count);
      fill(*out, *operands_[i + 1], frame, taken);
    }
    if (!otherwise.harmless) fill(*out, otherwise, frame, open);
    return {out};
  }
};

class Coalesce final : public Conditional {
 public:
  using Conditional::Conditional;

  Vector evaluate(const Frame& frame) override {
    Vector first = operands_[0]->evaluate(frame);
    if (first.column->validity() == nullptr) return first;
    const auto out = spread(first, frame.rows);
    const std::uint8_t* const valid = out->validity();
    for (std::size_t i = 1; i < operands_.size(); ++i) {
      fill(*out, *operands_[i], frame,
           rows_where(frame.rows, [&](std::size_t row) { return valid[row] == 0; }));
    }
    return {out};
  }
};

/// AND or OR. One operand decides a row: a false one for AND, a true one for OR. Else a NULL makes it NULL.
class Junction final : public Conditional {
 public:
  Junction(const Expr& call, std::vector<NodePtr> operands)
      : Conditional(call, std::move(operands)), deciding_(call.function == "or" ? 1 : 0) {
    harmless =
        std::all_of(operands_.begin(), operands_.end(), [](const NodePtr& node) { return node->harmless; });
  }

  Vector evaluate(const Frame& frame) override {
    std::vector<std::uint8_t> marks(frame.rows);
    bool saw_null = false;
    for (const NodePtr& operand : operands_) {
      if (operand->harmless || operand == operands_.front()) {
        saw_null |= mark(marks.data(), operand->evaluate(frame), frame.rows, [](std::size_t i) { return i; });
        continue;
      }
      const Selection open =
          rows_where(frame.rows, [&](std::size_t row) { return (marks[row] & decided) == 0; });
      if (open.empty()) break;
      saw_null |= mark(marks.data(), evaluate_at(*operand, frame, open), open.size(),
                       [&](std::size_t i) { return open[i]; });
    }
    const auto out = make_column(type_, frame.rows);
    Int* const data = out->data<Int>();
    const bool any = deciding_ == 1;
    std::transform(marks.begin(), marks.end(), data,
                   [any](std::uint8_t seen) { return any ? seen & decided : static_cast<int>(seen == 0); });
    if (saw_null) {
      std::transform(marks.begin(), marks.end(), out->mutable_validity(),
                     [](std::uint8_t seen) { return seen != unknown; });
    }
    return {out};
  }

  Selection filter(const Frame& frame) override {
    if (deciding_ == 1) return Node::filter(frame);
    Selection slots = operands_[0]->filter(frame);
    for (std::size_t i = 1; i < operands_.size() && !slots.empty(); ++i) {
      slots = operands_[i]->filter({frame.batch, slots.data(), slots.size(), frame.now});
    }
    return slots;
  }

 private:
  static constexpr std::uint8_t unknown = 2;
  static constexpr std::uint8_t decided = 1;

  /// Whether the operand may hold NULL.
  template <class RowOf>
  bool mark(std::uint8_t* marks, const Vector& operand, std::size_t count, RowOf row_of) const {
    const Values<Int> values(operand);
    const std::uint8_t* const valid = operand.column->validity();
    const std::size_t mask = operand.mask();
    const Int other = 1 - deciding_;
    if (valid == nullptr) {
      for (std::size_t i = 0; i < count; ++i)
        marks[row_of(i)] |= static_cast<std::uint8_t>(values[i] ^ other);
      return false;
    }
    for (std::size_t i = 0; i < count; ++i) {
      const int known = valid[i & mask];
      marks[row_of(i)] |= static_cast<std::uint8_t>(((values[i] ^ other) & known) | (1 - known) * unknown);
    }
    return true;
  }

  Int deciding_;
};

}  // namespace

Selection Node::filter(const Frame& frame) {
  const Vector vector = evaluate(frame);
  const Values<Int> holds(vector);
  Selection rows = rows_where(frame.rows, [&](std::size_t row) { return holds[row] != 0; });
  if (frame.slots != nullptr) {
    for (std::uint32_t& row : rows) row = frame.slots[row];
  }
  return rows;
}

NodePtr make_conditional(const Expr& call, std::vector<NodePtr>& operands) {
  if (call.function == "case") return std::make_unique<Case>(call, std::move(operands));
  if (call.function == "coalesce") return std::make_unique<Coalesce>(call, std::move(operands));
  if (call.function == "and" || call.function == "or")
    return std::make_unique<Junction>(call, std::move(operands));
  return nullptr;
}

}  // namespace weir::expr
