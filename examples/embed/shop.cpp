// A CAF application with its own actors and message types. Its till sends orders, one of them twice, and its
// display is sent each shop's sales for every minute.
#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/event_based_actor.hpp>
#include <iostream>
#include <weir/actors.hpp>
#if CAF_MAJOR_VERSION >= 1
#include <caf/init_global_meta_objects.hpp>
#endif

struct Order {
  std::int64_t id = 0;
  weir::Timestamp time;
  std::string shop;
  int amount = 0;
};

struct Sales {
  std::string shop;
  std::int64_t total = 0;
};

CAF_BEGIN_TYPE_ID_BLOCK(shop, first_custom_type_id)
CAF_ADD_TYPE_ID(shop, (Order))
CAF_ADD_TYPE_ID(shop, (Sales))
CAF_END_TYPE_ID_BLOCK(shop)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(Order)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(Sales)

constexpr const char* job_file = R"toml(
[source.orders]
type = "actor"
columns = ["id int", "ts timestamp", "shop string", "amount int"]
event_time = "ts"
watermark_delay = "5s"

[dedup.unique]
input = "orders"
key = ["id"]
ttl = "1h"

[window.minute]
input = "unique"
type = "tumble"
size = "1m"
key = ["shop"]
aggregate = ["sum(amount) AS total"]

[sink.display]
input = "minute"
type = "actor"
)toml";

caf::behavior display() {
  return {[](const Sales& sales) { std::cout << sales.shop << " sold " << sales.total << '\n'; }};
}

void till(caf::event_based_actor* self, const caf::actor& orders) {
  auto at = [](weir::Micros seconds) { return weir::Timestamp{(1'714'557'600 + seconds) * 1'000'000}; };
  for (const Order& order :
       {Order{1, at(1), "north", 10}, Order{2, at(30), "north", 20}, Order{2, at(30), "north", 20},
        Order{3, at(70), "south", 7}, Order{4, at(130), "north", 5}}) {
    self->send(orders, order);
  }
  self->send(orders, caf::close_atom_v);
}

int main() {
#if CAF_MAJOR_VERSION >= 1
  caf::init_global_meta_objects<caf::id_block::shop>();
#endif
  weir::register_types();
  caf::actor_system_config config;
  caf::actor_system system(config);

  const auto sales = weir::Mapping<Sales>().column("shop", &Sales::shop).column("total", &Sales::total);
  const auto orders = weir::Mapping<Order>()
                          .column("id", &Order::id)
                          .column("ts", &Order::time)
                          .column("shop", &Order::shop)
                          .column("amount", &Order::amount);

  weir::JobOptions options;
  options.sinks["display"] = weir::to_actor(system.spawn(display), sales);
  auto job = weir::JobHandle::launch(system, weir::JobDefinition::from_toml(job_file), options);
  if (!job) {
    std::cerr << job.error().message << '\n';
    return 1;
  }
  system.spawn(till, weir::spawn_source(system, *job->feed("orders"), orders));
  if (weir::Expected<> ended = job->wait(); !ended) {
    std::cerr << ended.error().message << '\n';
    return 1;
  }
}
