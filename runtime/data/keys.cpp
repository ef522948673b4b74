#include "runtime/data/keys.hpp"

#include <algorithm>

#include "runtime/data/key_words.hpp"

namespace weir {
namespace {

using key_words::Word;

Word hash_value(std::int64_t value, Word seed) { return key_words::hash(static_cast<Word>(value), seed); }
Word hash_value(double value, Word seed) { return key_words::hash(key_words::of(value), seed); }
Word hash_value(Int128 value, Word seed) {
  return key_words::hash(static_cast<Word>(value >> 64), key_words::hash(static_cast<Word>(value), seed));
}

[[gnu::noinline]] Word hash_bytes(std::string_view bytes, Word seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

/// Padding a short string spares XXH3 its branches on the length, which are hard to predict.
Word hash_value(std::string_view text, Word seed) {
  if (text.size() > key_words::short_text_bytes) return hash_bytes(text, seed);
  Word words[2];
  key_words::put(text, words);
  return XXH3_64bits_withSeed(words, sizeof words, seed);
}

template <class T>
[[gnu::flatten]] void hash_column(const Column& column, const KeyRows& keys, bool first, Word* hashes) {
  const T* values = column.data<T>();
  const std::uint8_t* valid = column.validity();
  std::size_t rows = keys.rows;
  if (first && valid == nullptr && keys.slots == nullptr) {
    for (std::size_t row = 0; row < rows; ++row) hashes[row] = hash_value(values[row], 0);
    return;
  }
  for (std::size_t row = 0; row < rows; ++row) {
    std::uint32_t slot = keys.slot(row);
    Word seed = first ? 0 : hashes[row];
    hashes[row] = hash_value(values[slot], seed);
    if (valid == nullptr) continue;
    // No branch, since NULLs may fall at random.
    hashes[row] ^= (hashes[row] ^ XXH3_64bits_withSeed("", 0, seed)) & -static_cast<Word>(valid[slot] == 0);
  }
}

bool holds(Type type, const Value& value) {
  if (std::holds_alternative<std::monostate>(value)) return true;
  switch (type.kind) {
    case TypeKind::boolean: return std::holds_alternative<bool>(value);
    case TypeKind::integer: return std::holds_alternative<std::int64_t>(value);
    case TypeKind::floating: return std::holds_alternative<double>(value);
    case TypeKind::decimal: return std::holds_alternative<Decimal>(value);
    case TypeKind::timestamp: return std::holds_alternative<Timestamp>(value);
    default: return std::holds_alternative<std::string>(value);
  }
}

}  // namespace

void hash_keys(const KeyRows& keys, std::uint64_t* hashes) {
  if (keys.columns.empty()) std::fill_n(hashes, keys.rows, 0);
  for (std::size_t i = 0; i < keys.columns.size(); ++i) {
    const Column& column = *keys.columns[i];
    with_storage(column.storage(), [&]<class T>(T) { hash_column<T>(column, keys, i == 0, hashes); });
  }
}

ColumnPtr hash_keys(KeyColumns columns, std::size_t slots) {
  auto hashes = make_column(Type::integer(), slots);
  hash_keys(KeyRows{columns, slots}, hashes->data<std::uint64_t>());
  return hashes;
}

std::vector<ColumnPtr> key_columns_of(std::span<const Type> types, const Row& key) {
  if (key.size() != types.size()) {
    throw Failure("the key needs " + std::to_string(types.size()) + " values, not " +
                  std::to_string(key.size()));
  }
  std::vector<ColumnPtr> columns;
  for (std::size_t i = 0; i < types.size(); ++i) {
    if (!holds(types[i], key[i])) {
      throw Failure("value " + std::to_string(i + 1) + " of the key must be of type " + to_string(types[i]));
    }
    auto column = make_column(types[i]);
    column->append(key[i]);
    columns.push_back(std::move(column));
  }
  return columns;
}

std::vector<Type> types_of(std::span<const ExprPtr> expressions) {
  std::vector<Type> types;
  types.reserve(expressions.size());
  for (const ExprPtr& expression : expressions) types.push_back(expression->type);
  return types;
}

}  // namespace weir
