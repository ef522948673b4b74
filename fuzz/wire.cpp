// A batch from another node: whatever get_batch lets through must be safe to use, and to send again.
#include <array>

#include "fuzz/fuzz.hpp"
#include "runtime/state/codec.hpp"

namespace weir {
namespace {

std::string encoded(const BatchPtr& batch) {
  Writer out;
  out.put_batch(batch);
  return out.take();
}

std::string sound_bytes() {
  std::vector<Field> fields{
      {"n", Type::integer()}, {"s", Type::string()}, {"d", Type::decimal(30, 2)}, {"f", Type::floating()}};
  std::vector<Row> rows{{std::int64_t{1}, std::string("one"), Decimal{150, 2}, 0.5},
                        {std::int64_t{2}, {}, {}, {}}};
  Batch batch = batch_of(fields, rows);
  batch.times = batch.watermarks = batch.changes = batch.positions = batch.columns[0];
  return encoded(share(std::move(batch)));
}

/// Any numbers come back as they were, however they are packed. Short ones and round ones pack differently.
void fuzz_numbers(std::string_view input) {
  const std::size_t width = 1 + choose(input, 8);
  const std::uint64_t unit = std::array{1, 1000, 1'000'000}[choose(input, 3)];
  auto column = make_column(Type::integer());
  for (; input.size() >= width; input.remove_prefix(width)) {
    std::uint64_t word = 0;
    std::memcpy(&word, input.data(), width);
    column->append(static_cast<std::int64_t>(word * unit));
  }
  Writer out;
  out.put_column(*column);
  const std::string bytes = out.take();
  const ColumnPtr read = Reader(bytes).get_column();
  require(read->size() == column->size());
  for (std::size_t row = 0; row < read->size(); ++row) require(read->get(row) == column->get(row));
}

}  // namespace

void fuzz(std::string_view input) {
  static const std::string sound = sound_bytes();
  const std::size_t choice = choose(input, 3);
  if (choice == 2) return fuzz_numbers(input);
  std::string bytes = choice == 0 ? std::string(input) : damaged(sound, input);
  BatchPtr batch;
  try {
    batch = Reader(bytes).get_batch();
  } catch (const Failure&) {
    return;
  }
  std::string again = encoded(batch);
  require(encoded(Reader(again).get_batch()) == again);
}

}  // namespace weir
