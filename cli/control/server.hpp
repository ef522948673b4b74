// The job's end of the control socket. Its owner waits for clients, and chooses the thread that serves each.
#pragma once

#include <functional>

#include "cli/control/protocol.hpp"

namespace weir {

class ControlServer {
 public:
  /// Throws Failure.
  explicit ControlServer(const std::filesystem::path& job_file);
  ~ControlServer();

  /// Readable when a client is waiting.
  int descriptor() const { return listener_.get(); }
  /// Empty if the client has gone or is another user.
  Descriptor accept() const;

  /// Blocks for as long as `answer` does. What that throws goes to the client.
  static void serve(Descriptor client, const std::function<Reply(const Request&)>& answer);

 private:
  ControlFolder folder_;
  Descriptor listener_;
};

}  // namespace weir
