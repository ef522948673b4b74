// What `weir status`, `reload` and `stop` say to a running job, and where they find it.
//
// Each run listens on a Unix socket named `<hash of the job file's path>.<process id>` in a folder that only
// its user can enter, and each end checks the other's user. A connection carries one request and one reply,
// each ended by closing that direction.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "cli/command.hpp"
#include "runtime/descriptor.hpp"

namespace weir {

struct Request {
  enum class Verb : std::uint8_t { status, status_json, reload, preview_reload, stop, drain };
  Verb verb = Verb::status;
  std::vector<std::string> reset;

  bool ends_job() const { return verb == Verb::stop || verb == Verb::drain; }
};

struct Reply {
  Exit exit = Exit::done;
  /// For standard output, and for standard error.
  std::string result;
  std::string remark;
};

// These throw Failure.
void send_request(const Descriptor& socket, const Request& request);
void send_reply(const Descriptor& socket, const Reply& reply);
Request receive_request(const Descriptor& socket);
/// Nothing if the job went away without one.
std::optional<Reply> receive_reply(const Descriptor& socket);

/// Whether the other end is this user or root.
bool trusted_peer(const Descriptor& socket);

/// The sockets of one job file's runs.
class ControlFolder {
 public:
  /// Makes the folder if need be. Throws Failure unless it is this user's alone.
  explicit ControlFolder(const std::filesystem::path& job_file);

  struct Run {
    int pid = 0;
    Descriptor connection;
  };
  /// Connects to each run, and removes the sockets of those that have died.
  std::vector<Run> connect() const;

  /// Throws Failure.
  Descriptor listen() const;
  void stop_listening() const;

 private:
  /// Goes through the open folder, so it is short and can't be swapped for another.
  std::filesystem::path path_of(const std::string& name) const;

  Descriptor folder_;
  std::string prefix_;
};

}  // namespace weir
