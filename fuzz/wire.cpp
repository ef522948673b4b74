// A batch from another node: whatever get_batch lets through must be safe to use, and to send again.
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

}  // namespace

void fuzz(std::string_view input) {
  static const std::string sound = sound_bytes();
  std::string bytes = choose(input, 2) == 0 ? std::string(input) : damaged(sound, input);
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
