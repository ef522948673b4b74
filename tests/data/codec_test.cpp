#include "runtime/state/codec.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <limits>
#include <random>

#include "runtime/formats/vector_width.hpp"

namespace weir {
namespace {

template <class T>
std::string encoded(Type type, const std::vector<T>& values) {
  Column column(type, values.size());
  std::copy(values.begin(), values.end(), column.data<T>());
  Writer out;
  out.put_column(column);
  return out.take();
}

template <class T>
bool comes_back(Type type, const std::vector<T>& values) {
  std::string bytes = encoded(type, values);
  Reader in(bytes);
  auto column = in.get_column();
  return in.at_end() &&
         std::equal(values.begin(), values.end(), column->data<T>(), column->data<T>() + column->size());
}

TEST_CASE("numbers of any spread, unit and count come back as they were") {
  std::mt19937_64 random(1);
  for (int bits = 1; bits <= 64; ++bits) {
    limit_vector_width(static_cast<VectorWidth>((bits + 1) % 3));
    for (std::uint64_t unit : {1, 1000, 1'000'000}) {
      for (std::size_t count : {0, 1, 7, 8, 9, 515}) {
        std::uint64_t base = random();
        std::vector<std::int64_t> values(count);
        for (auto& value : values) value = static_cast<std::int64_t>(base + (random() >> (64 - bits)) * unit);
        CHECK(comes_back(Type::integer(), values));
      }
    }
  }
}

TEST_CASE("one number that is not round keeps its digits") {
  CHECK(comes_back<std::int64_t>(Type::integer(), {0, 1001, 5'000'000}));
  CHECK(comes_back<std::int64_t>(Type::integer(), {0, 2000, 5'000'000}));
}

TEST_CASE("the extremes of each storage come back") {
  using Limits = std::numeric_limits<std::int64_t>;
  CHECK(comes_back<std::int64_t>(Type::integer(), {Limits::min(), -1, 0, Limits::max()}));
  CHECK(comes_back<double>(Type::floating(), {-1e308, 5e-324, std::numeric_limits<double>::infinity()}));
  Int128 large = Int128{1} << 126;
  CHECK(comes_back<Int128>(Type::decimal(38, 0),
                           {-large, Int128{Limits::min()} - 1, -1, 0, Int128{Limits::max()} + 1, large}));
}

TEST_CASE("times take only the bits that tell them apart") {
  std::vector<std::int64_t> times(8192);
  for (std::size_t i = 0; i < times.size(); ++i)
    times[i] = 1'700'000'000'000'000 + static_cast<Micros>(i % 256) * millisecond;
  CHECK(encoded(Type::timestamp(), times).size() < times.size() + 64);
}

}  // namespace
}  // namespace weir
