// weir_embedded [ROWS]: how fast a host can push rows through a keyed tumbling sum, by batch and by struct.
#include <fmt/core.h>

#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <chrono>
#include <numeric>
#include <random>

#include "weir/job.hpp"

namespace {

constexpr std::size_t batch_rows = 8192;
constexpr std::int64_t shops = 1000;
constexpr weir::Micros micros_between_rows = 100;

struct Order {
  weir::Timestamp time;
  std::int64_t shop = 0;
  std::int64_t amount = 0;
};

template <class T>
T or_exit(weir::Expected<T> result) {
  if (result) return *result;
  fmt::print(stderr, "{}\n", result.error().message);
  std::exit(1);
}

/// `push` sends the next `batch_rows` rows, whose amounts are all 1.
template <class Push>
void measure(caf::actor_system& system, const char* name, std::size_t rows, Push push) {
  using namespace std::chrono_literals;
  using weir::Type;
  std::int64_t total = 0;
  weir::JobOptions options;
  options.sinks["out"] = [&](const weir::RowBatch& results, const auto& done) {
    std::span<const std::int64_t> sums = results.integers(*results.find("total"));
    total = std::accumulate(sums.begin(), sums.end(), total);
    done({});
  };
  weir::JobBuilder builder;
  builder.add("in", weir::SourceSpec::actor(
                        {{"ts", Type::timestamp()}, {"shop", Type::integer()}, {"amount", Type::integer()}})
                        .event_time("ts", 5s));
  builder.add("sum", weir::WindowSpec::tumble(1min).key({"shop"}).aggregate({"sum(amount) AS total"}));
  builder.add("out", weir::SinkSpec::actor());

  auto began = std::chrono::steady_clock::now();
  weir::JobHandle job = or_exit(weir::JobHandle::launch(system, builder.build(), options));
  weir::SourceFeed feed = or_exit(job.feed("in"));
  std::size_t sent = 0;
  for (; sent < rows; sent += batch_rows) push(feed, static_cast<weir::Micros>(sent) * micros_between_rows);
  feed.close();
  or_exit(job.wait());
  std::chrono::duration<double> took = std::chrono::steady_clock::now() - began;
  if (total != static_cast<std::int64_t>(sent)) or_exit(weir::Expected<>(weir::Error{"the sums are wrong"}));
  fmt::print("{:8} {:6.1f} million rows/s\n", name, static_cast<double>(sent) / took.count() / 1e6);
}

}  // namespace

int main(int count, char** words) {
  std::size_t rows = count > 1 ? std::stoull(words[1]) : 50'000'000;
  weir::register_types();
  caf::actor_system_config config;
  caf::actor_system system(config);

  std::mt19937_64 random(1);
  std::vector<std::int64_t> keys(batch_rows);
  for (std::int64_t& key : keys) key = static_cast<std::int64_t>(random() % shops);
  const std::vector<std::int64_t> amounts(batch_rows, 1);
  std::vector<weir::Micros> times(batch_rows);

  measure(system, "batches", rows, [&](const weir::SourceFeed& feed, weir::Micros time) {
    for (weir::Micros& next : times) next = time += micros_between_rows;
    or_exit(feed.push(or_exit(weir::RowBatchBuilder()
                                  .timestamps("ts", times)
                                  .integers("shop", keys)
                                  .integers("amount", amounts)
                                  .finish())));
  });
  const auto mapping = weir::Mapping<Order>()
                           .column("ts", &Order::time)
                           .column("shop", &Order::shop)
                           .column("amount", &Order::amount);
  measure(system, "structs", rows / 4, [&](const weir::SourceFeed& feed, weir::Micros time) {
    for (std::int64_t key : keys) or_exit(feed.push(mapping, Order{{time += micros_between_rows}, key, 1}));
  });
}
