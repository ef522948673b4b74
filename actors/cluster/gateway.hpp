// The actor that other nodes send their frames to. It only forwards: batches are decoded by the actors that
// they are for.
#pragma once

#include <map>
#include <string>

#include "actors/host/host.hpp"

namespace weir::actors {

class Gateway : public Actor {
 public:
  void receive(Message& message) final;

 protected:
  struct Route {
    /// Gets the job's orders or notices.
    Address control;
    std::shared_ptr<Switchboard> switchboard;
    /// By sender.
    std::map<std::uint32_t, std::string> fragments;
  };

  /// A hello, welcome or goodbye.
  virtual void greeted(Frame& frame) = 0;
  virtual void lost(const Address& peer) = 0;
  virtual void closing() {}

  /// By job.
  std::map<std::uint64_t, Route> routes_;

 private:
  void route(Frame& frame);
};

}  // namespace weir::actors
