#include "actors/node.hpp"

#include <fmt/core.h>

#include <utility>

#include "actors/caf/network.hpp"
#include "actors/cluster/gateway.hpp"
#include "actors/machine.hpp"
#include "weir/job.hpp"

namespace weir {
namespace actors {
namespace {

class NodeGateway final : public Gateway {
 public:
  NodeGateway(Network& network, Log log) : network_(network), log_(std::move(log)) {}

 private:
  struct Tenant {
    Address launcher;
    HostHandle host;
  };

  void greeted(Frame& frame) override {
    if (static_cast<FrameKind>(frame.stage) != FrameKind::hello) return drop(frame.job, "has ended");
    send_frame(frame.sender, {frame.job, protocol_version, static_cast<std::uint32_t>(FrameKind::welcome),
                              available_cores(), frame.bytes, self()});
    if (frame.run == protocol_version) return admit(frame);
    log_(Severity::warning, "",
         fmt::format("turned away a launcher that speaks protocol {}; this node speaks {}", frame.run,
                     protocol_version));
  }

  void admit(const Frame& hello) {
    auto launcher = std::make_shared<Peer>(network_.system(), hello.sender, hello.job);
    HostSetup setup{.system = &network_.system(), .address = hello.bytes};
    setup.notify = [launcher](Notice notice) { launcher->send_control(std::move(notice)); };
    setup.reach = [launcher, &network = network_, job = hello.job](const NodeInfo& node) {
      try {
        return node.address.empty()
                   ? launcher
                   : std::make_shared<Peer>(network.system(), network.connect(node.address), job);
      } catch (const Failure& failure) {
        throw Failure(fmt::format("cannot reach node {} at {}: {}", node.name, node.address, failure.what()));
      }
    };
    drop(hello.job, "is starting again");
    std::erase_if(leaving_, [](const auto& entry) {
      return entry.second.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    if (auto earlier = leaving_.find(hello.job); earlier != leaving_.end())
      setup.predecessor = earlier->second;
    std::shared_ptr<Switchboard> switchboard = setup.switchboard;
    Tenant& tenant = tenants_[hello.job] = {hello.sender, spawn_host(std::move(setup))};
    routes_[hello.job] = {tenant.host.actor, std::move(switchboard)};
    monitor(hello.sender);
    log_(Severity::info, "", fmt::format("job {:016x} has joined", hello.job));
  }

  void drop(std::uint64_t job, std::string_view why) {
    auto tenant = tenants_.extract(job);
    if (!tenant) return;
    routes_.erase(job);
    send(tenant.mapped().host.actor, Order{.body = Close{}});
    leaving_[job] = tenant.mapped().host.gone;
    log_(Severity::info, "", fmt::format("job {:016x} {}; its actors are dropped", job, why));
  }

  void lost(const Address& peer) override {
    std::vector<std::uint64_t> orphans;
    for (const auto& [job, tenant] : tenants_) {
      if (same_actor(tenant.launcher, peer)) orphans.push_back(job);
    }
    for (std::uint64_t job : orphans) drop(job, "has no launcher any more");
  }

  void closing() override {
    while (!tenants_.empty()) drop(tenants_.begin()->first, "must do without this node");
  }

  Network& network_;
  Log log_;
  std::map<std::uint64_t, Tenant> tenants_;
  /// Hosts that have been told to close.
  std::map<std::uint64_t, std::shared_future<void>> leaving_;
};

/// A peer that keeps trying is named once.
OnRefusal log_refusals(Log log) {
  return [log = std::move(log), last = std::string()](const std::string& host,
                                                      const std::string& cause) mutable {
    std::string message = fmt::format("turned away a peer at {}: {}", host, cause);
    if (std::exchange(last, message) != message) log(Severity::warning, "", message);
  };
}

}  // namespace
}  // namespace actors

struct NodeServer::Parts {
  explicit Parts(const Log& log)
      : network(actors::available_cores(), actors::log_refusals(log)),
        gateway(actors::spawn(network.system(), std::make_unique<actors::NodeGateway>(network, log))) {}
  ~Parts() { actors::send(gateway, actors::Halt{}); }

  actors::Network network;
  actors::Address gateway;
  std::uint16_t port = 0;
};

NodeServer::NodeServer(const ListenAddress& address, const Log& log) {
  register_types();
  parts_ = std::make_unique<Parts>(log);
  parts_->port = parts_->network.publish(parts_->gateway, address);
}

NodeServer::~NodeServer() = default;

std::uint16_t NodeServer::port() const { return parts_->port; }

}  // namespace weir
