// Messages as bytes between nodes. Both ends run the same protocol version, and nothing here is stored.
#pragma once

#include <mutex>
#include <string>
#include <string_view>

#include "actors/messages.hpp"

namespace weir::actors {

/// Raise it with any change to messages.hpp, to lay_out, or to what a router sends its operators.
inline constexpr std::uint32_t protocol_version = 1;

/// The values of Frame::stage that name no stage.
enum class FrameKind : std::uint32_t {
  /// From a launcher. `run` is its protocol version, and `bytes` the address that it dialled.
  hello = 0xffffff00,
  /// The answer. `run` is the node's protocol version, and `copy` its cores.
  welcome,
  goodbye,
  /// An order or notice, or the last fragment of one. `copy` tells senders apart.
  control,
  /// Large messages go in fragments, so that heartbeats can pass between them.
  fragment,
};

/// Takes a Parcel, Credit, Order or Notice.
std::string encode_message(const Message& message);
/// Throws Failure.
Message decode_message(std::string_view bytes);

/// One job's line to the gateway of another node. Thread-safe.
class Peer {
 public:
  Peer(Address gateway, std::uint64_t job);

  const Address& gateway() const { return gateway_; }
  void send_control(const Message& message);
  /// Returns the bytes sent.
  std::size_t send_traffic(RunId run, std::uint32_t stage, std::uint32_t copy, const Message& message) const;

 private:
  Address gateway_;
  std::uint64_t job_;
  std::uint32_t sender_;
  /// Keeps one message's fragments together.
  std::mutex mutex_;
};

}  // namespace weir::actors
