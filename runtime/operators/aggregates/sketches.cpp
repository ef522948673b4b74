// The approximate aggregates. A sketch depends only on its values, not on how they were split or ordered.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "runtime/data/key_words.hpp"
#include "runtime/operators/aggregates/state.hpp"

namespace weir {
namespace {

/// HyperLogLog with 2^14 registers, for a standard error of 0.8%. While there are few values it keeps 26 bits
/// of each one's hash in place of the registers, which is smaller and all but exact.
///
/// A record is a u8 of 1 and the registers, or a u8 of 0 and u32 marks.
struct HyperLogLog {
  static constexpr int index_bits = 14;
  static constexpr std::size_t register_count = std::size_t{1} << index_bits;
  static constexpr int mark_bits = 26;
  static constexpr int rank_bits = 32 - mark_bits;
  static constexpr int greatest_rank = 64 - index_bits + 1;
  static constexpr std::size_t most_marks = 2048;

  struct State {
    /// A hash's top bits, then the rank that it gives its register. Those after `sorted` may be repeats.
    std::vector<std::uint32_t> marks;
    std::size_t sorted = 0;
    std::vector<std::uint8_t> registers;
  };
  using Input = Presence;

  static std::uint64_t hash_of(const InputRow& row) {
    // Not the seed of key hashes, whose low bits are alike within one actor.
    constexpr std::uint64_t seed = 1;
    const Column& column = *row.input.arguments[0];
    if (column.storage() == Storage::i64)
      return key_words::hash(column.data<std::uint64_t>()[row.slot], seed);
    if (column.storage() == Storage::f64)
      return key_words::hash(key_words::of(column.data<double>()[row.slot]), seed);
    std::string_view bytes =
        column.storage() == Storage::text
            ? column.data<std::string_view>()[row.slot]
            : std::string_view(column.data<char>() + row.slot * sizeof(Int128), sizeof(Int128));
    return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
  }

  static void raise(State& state, std::uint32_t mark) {
    std::uint8_t& kept = state.registers[mark >> (32 - index_bits)];
    kept = std::max(kept, static_cast<std::uint8_t>(mark % (1U << rank_bits)));
  }
  static void make_registers(State& state) {
    state.registers.resize(register_count);
    for (std::uint32_t mark : std::exchange(state.marks, {})) raise(state, mark);
    state.sorted = 0;
  }
  static void tidy(State& state) {
    std::vector<std::uint32_t>& marks = state.marks;
    auto fresh = marks.begin() + static_cast<std::ptrdiff_t>(state.sorted);
    std::sort(fresh, marks.end());
    std::inplace_merge(marks.begin(), fresh, marks.end());
    marks.erase(std::unique(marks.begin(), marks.end()), marks.end());
    state.sorted = marks.size();
    if (marks.size() > most_marks) make_registers(state);
  }
  static void note(State& state, std::uint32_t mark) {
    if (!state.registers.empty()) return raise(state, mark);
    state.marks.push_back(mark);
    if (state.marks.size() >= 3 * state.sorted + 128) tidy(state);
  }
  static void merge_registers(State& state, const std::uint8_t* __restrict others) {
    make_registers(state);
    std::uint8_t* __restrict registers = state.registers.data();
    for (std::size_t i = 0; i < register_count; ++i) registers[i] = std::max(registers[i], others[i]);
  }

  /// Ertl's improved estimator, which needs no table of corrections. Its term for saturated registers is
  /// left out: a 64-bit hash never saturates one.
  static double estimate(const std::vector<std::uint8_t>& registers) {
    // Four histograms, so that equal neighbours don't wait for each other.
    std::array<std::array<std::uint32_t, 1U << rank_bits>, 4> with_rank{};
    for (std::size_t i = 0; i < register_count; ++i) ++with_rank[i % 4][registers[i] % (1U << rank_bits)];
    auto count = [&](int rank) {
      return static_cast<double>(with_rank[0][rank] + with_rank[1][rank] + with_rank[2][rank] +
                                 with_rank[3][rank]);
    };
    constexpr auto m = static_cast<double>(register_count);
    if (count(0) == m) return 0;
    double sum = 0;
    for (int rank = greatest_rank; rank > 0; --rank) sum = (sum + count(rank)) / 2;
    double power = count(0) / m;
    sum += m * power;
    for (double weight = m; power > 1e-20; weight *= 2) {
      power *= power;
      sum += power * weight;
    }
    return m * m / (2 * std::numbers::ln2 * std::max(sum, 1e-9));
  }

  void add(State& state, Presence, const InputRow& row) const {
    std::uint64_t hash = hash_of(row);
    int rank = std::min(std::countl_zero(hash << index_bits) + 1, greatest_rank);
    note(state, static_cast<std::uint32_t>(hash >> (64 - mark_bits) << rank_bits | rank));
  }
  void merge(State& state, const State& other) const {
    if (!other.registers.empty()) return merge_registers(state, other.registers.data());
    if (state.marks.empty() && state.registers.empty()) return void(state = other);
    if (state.marks.size() + other.marks.size() > 4 * most_marks) tidy(state);
    for (std::uint32_t mark : other.marks) note(state, mark);
  }
  void finish(State& state, Result& result) const {
    tidy(state);
    result.set(static_cast<std::int64_t>(state.registers.empty() ? static_cast<long long>(state.marks.size())
                                                                 : std::llround(estimate(state.registers))));
  }
  std::size_t heap(const State& state) const {
    return state.marks.capacity() * 4 + state.registers.capacity();
  }
  void write(const State& state, Buffer& out, Purpose) const {
    append_bytes<std::uint8_t>(out, state.registers.empty() ? 0 : 1);
    out.append({reinterpret_cast<const char*>(state.registers.data()), state.registers.size()});
    out.append({reinterpret_cast<const char*>(state.marks.data()), state.marks.size() * 4});
  }
  void merge_record(State& state, Reader& reader) const {
    if (reader.get_flag())
      return merge_registers(state, reader.get<std::array<std::uint8_t, register_count>>().data());
    while (!reader.at_end()) note(state, reader.get<std::uint32_t>());
  }
};

/// DDSketch: counts in buckets whose width is a fixed share of their value. A bucket is a float rounded to 7
/// bits of fraction, so a quantile is within 0.4%, whole numbers up to 256 are exact, and no logarithm is
/// needed. Counts can be subtracted. A record is, for each bucket, its i32 number and i64 count.
struct QuantileSketch {
  static constexpr int dropped_bits = 52 - 7;
  static constexpr std::int32_t infinity_bucket = 0x7FF << 7;

  struct State {
    /// Ascending.
    std::vector<std::int32_t> buckets;
    std::vector<std::int64_t> counts;
  };
  using Input = double;

  static std::int32_t bucket_of(double value) {
    if (std::isnan(value)) return infinity_bucket + 64;
    auto bits = std::bit_cast<std::uint64_t>(std::abs(value));
    auto bucket =
        static_cast<std::int32_t>((bits + (std::uint64_t{1} << (dropped_bits - 1))) >> dropped_bits);
    if (std::isfinite(value)) bucket = std::min(bucket, infinity_bucket - 1);
    return value < 0 ? -bucket : bucket;
  }
  static double value_of(std::int32_t bucket) {
    auto size =
        std::bit_cast<double>(static_cast<std::uint64_t>(std::abs(std::int64_t{bucket})) << dropped_bits);
    return bucket < 0 ? -size : size;
  }

  static void count(State& state, std::int32_t bucket, std::int64_t change) {
    // A search without branches: which half holds the bucket can't be predicted.
    std::size_t size = state.buckets.size();
    std::size_t place = 0;
    for (std::size_t left = size; left > 1; left -= left / 2) {
      place += state.buckets[place + left / 2 - 1] < bucket ? left / 2 : 0;
    }
    if (place < size && state.buckets[place] < bucket) ++place;
    auto offset = static_cast<std::ptrdiff_t>(place);
    if (place == size || state.buckets[place] != bucket) {
      state.buckets.insert(state.buckets.begin() + offset, bucket);
      state.counts.insert(state.counts.begin() + offset, change);
    } else if ((state.counts[place] += change) == 0) {
      state.buckets.erase(state.buckets.begin() + offset);
      state.counts.erase(state.counts.begin() + offset);
    }
  }
  static void combine(State& state, const State& other, int sign) {
    for (std::size_t i = 0; i < other.buckets.size(); ++i)
      count(state, other.buckets[i], other.counts[i] * sign);
  }

  void add(State& state, double value, const InputRow& row) const {
    count(state, bucket_of(value), row.sign);
  }
  void merge(State& state, const State& other) const { combine(state, other, 1); }
  void unmerge(State& state, const State& other) const { combine(state, other, -1); }
  void finish(const State& state, Result& result) const {
    std::int64_t total = 0;
    for (std::int64_t rows : state.counts) total += rows;
    if (total <= 0) return;
    // The first value with at least that share of the values at or below it, as SQL's percentile_disc.
    double wanted = std::max(1.0, result.call().quantile * static_cast<double>(total) * (1 - 1e-15));
    std::int64_t seen = 0;
    for (std::size_t i = 0; i < state.counts.size(); ++i) {
      seen += state.counts[i];
      if (static_cast<double>(seen) >= wanted) return result.set(value_of(state.buckets[i]));
    }
  }
  std::size_t heap(const State& state) const { return state.buckets.capacity() * 12; }
  void write(const State& state, Buffer& out, Purpose) const {
    for (std::size_t i = 0; i < state.buckets.size(); ++i) {
      append_bytes(out, state.buckets[i]);
      append_bytes(out, state.counts[i]);
    }
  }
  void merge_record(State& state, Reader& reader) const {
    while (!reader.at_end()) {
      auto bucket = reader.get<std::int32_t>();
      count(state, bucket, reader.get<std::int64_t>());
    }
  }
};

}  // namespace

AggregateStatePtr make_hyper_log_log() { return state_of<HyperLogLog>(); }
AggregateStatePtr make_quantile_sketch() { return state_of<QuantileSketch>(); }

}  // namespace weir
