#include "runtime/operators/aggregates/count_table.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <map>
#include <random>
#include <vector>

#include "runtime/data/block_pool.hpp"

namespace weir {
namespace {

TEST_CASE("a count table equals a map, with crowded buckets and large counts") {
  for (std::uint32_t tags : {3U, 50U, 100'000U}) {
    std::mt19937 random(tags);
    CountTable table;
    std::map<std::uint32_t, std::int64_t> model;
    bool same = true;
    for (int step = 0; step < 30'000; ++step) {
      auto rest = static_cast<std::uint32_t>(random() % (tags < 100 ? 1000 : 8000));
      std::uint32_t tag = rest % tags * 0x9E37'79B9U;
      std::int64_t& count = model[rest];
      std::int64_t change = count != 0 && random() % 3 == 0
                                ? -count
                                : (random() % 2 == 0 ? 1 : -1) * (1 + std::int64_t(random() % 150));
      if (table.size() == table.room()) table.resize(table.size() + 1);
      same = same && table.add(
                         tag, change, [&](std::uint32_t other) { return other == rest; },
                         [&] { return rest; }) == count;
      if ((count += change) == 0) model.erase(rest);
    }
    CHECK(same);
    CHECK(table.size() == model.size());
    std::map<std::uint32_t, std::int64_t> held;
    table.visit([&](std::uint32_t, std::uint32_t rest, std::int64_t count) { held[rest] = count; });
    CHECK(held == model);
  }
}

TEST_CASE("pooled blocks come zeroed and never overlap") {
  std::mt19937 random(1);
  std::vector<std::span<char>> blocks(24);
  bool sound = true;
  for (int step = 0; step < 400; ++step) {
    std::size_t which = random() % blocks.size();
    std::span<char>& block = blocks[which];
    auto holds = [&](char mark) {
      return block.front() == mark && block[block.size() / 2] == mark && block.back() == mark;
    };
    if (!block.empty()) {
      sound = sound && holds(static_cast<char>(which + 1));
      free_block(block.data(), block.size());
    }
    std::size_t bytes = std::size_t{8192} << random() % 10;
    block = {static_cast<char*>(allocate_block(bytes)), bytes};
    sound = sound && holds(0);
    std::fill(block.begin(), block.end(), static_cast<char>(which + 1));
  }
  for (std::span<char> block : blocks) free_block(block.data(), block.size());
  CHECK(sound);
}

}  // namespace
}  // namespace weir
