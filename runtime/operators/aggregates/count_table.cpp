#include "runtime/operators/aggregates/count_table.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "dsl/types.hpp"
#include "runtime/data/block_pool.hpp"

namespace weir {
namespace {

/// A small table is kept emptier, since it costs branches rather than memory.
std::size_t room_in(std::size_t buckets) {
  return buckets == 1 ? 7 : buckets <= 256 ? buckets * 3 : buckets * 21 / 4;
}

}  // namespace

CountTable::CountTable(std::size_t room) {
  std::size_t buckets = 1;
  while (room_in(buckets) < room) buckets *= 2;
  if (room_in(buckets) >> 32 != 0) throw Failure("one key has too many distinct values");
  buckets_ = static_cast<Bucket*>(allocate_block(buckets * sizeof(Bucket)));
  bucket_count_ = static_cast<std::uint32_t>(buckets);
  room_ = static_cast<std::uint32_t>(room_in(buckets));
}

CountTable::~CountTable() {
  if (buckets_ != nullptr) free_block(buckets_, bytes());
}

void CountTable::swap(CountTable& other) noexcept {
  std::swap(buckets_, other.buckets_);
  std::swap(bucket_count_, other.bucket_count_);
  std::swap(size_, other.size_);
  std::swap(room_, other.room_);
  std::swap(large_counts_, other.large_counts_);
}

void CountTable::resize(std::size_t room) {
  CountTable resized(std::max(room, size()));
  // Neighbours go to the same bucket, and a load of its counts would stall on the byte just stored. So the
  // places taken are counted apart.
  std::vector<std::uint8_t> filled(resized.bucket_count_);
  for (Bucket& from : std::span(buckets_, bucket_count_)) {
    for (unsigned used = free_places(from) ^ all_places; used != 0; used &= used - 1) {
      int index = std::countr_zero(used);
      Bucket* to = resized.home(from.tags[index]);
      for (; filled[to - resized.buckets_] == places; to = resized.after(to))
        to->passed += to->passed != many ? 1 : 0;
      std::uint8_t place = filled[to - resized.buckets_]++;
      to->tags[place] = from.tags[index];
      to->rests[place] = from.rests[index];
      to->counts[place] = from.counts[index];
    }
  }
  resized.size_ = size_;
  resized.large_counts_ = std::move(large_counts_);
  swap(resized);
}

std::int64_t CountTable::large_count(Place place) const { return large_counts_->at(place.name()); }

void CountTable::set_large_count(Place place, std::int64_t count) {
  if (!large_counts_) large_counts_ = std::make_unique<std::unordered_map<std::uint64_t, std::int64_t>>();
  bool small = count > large && count < -large;
  place.bucket->counts[place.index] = small ? static_cast<std::int8_t>(count) : large;
  if (small) {
    large_counts_->erase(place.name());
  } else {
    (*large_counts_)[place.name()] = count;
  }
}

}  // namespace weir
