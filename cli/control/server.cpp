#include "cli/control/server.hpp"

#include <fcntl.h>
#include <sys/socket.h>

namespace weir {

ControlServer::ControlServer(const std::filesystem::path& job_file) : folder_(job_file) {
  folder_.connect();  // Clears away what killed runs have left.
  listener_ = folder_.listen();
  ::fcntl(listener_.get(), F_SETFL, O_NONBLOCK);
}

ControlServer::~ControlServer() { folder_.stop_listening(); }

Descriptor ControlServer::accept() const {
  Descriptor client(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!client || !trusted_peer(client)) return {};
  // A client that has been suspended must not keep the job from exiting.
  timeval patience{.tv_sec = 5};
  for (int direction : {SO_RCVTIMEO, SO_SNDTIMEO})
    ::setsockopt(client.get(), SOL_SOCKET, direction, &patience, sizeof patience);
  return client;
}

void ControlServer::serve(Descriptor client, const std::function<Reply(const Request&)>& answer) {
  Request request;
  Reply reply;
  try {
    request = receive_request(client);
    reply = answer(request);
  } catch (const std::exception& error) {
    reply = {Exit::failed, "", std::string("error: ") + error.what()};
  }
  try {
    send_reply(client, reply);
  } catch (const Failure&) {
    return;  // Nobody is left to tell.
  }
  // Only exit closes this copy, so `weir stop` returns when the job's ports and locks are free.
  if (request.ends_job()) ::fcntl(client.get(), F_DUPFD_CLOEXEC, 0);
}

}  // namespace weir
