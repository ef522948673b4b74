#include "tests/sources/rig.hpp"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cstdlib>
#include <fstream>

#include "dsl/compile.hpp"
#include "dsl/listen_address.hpp"

namespace weir::test {
namespace {

/// Only a failing test waits this long.
constexpr std::chrono::seconds deadline{30};

}  // namespace

Texts numbers(int first, int end) {
  Texts all;
  for (int number = first; number < end; ++number) all.push_back(std::to_string(number));
  return all;
}

std::string number_lines(int first, int end) {
  std::string lines;
  for (int number = first; number < end; ++number) lines += std::to_string(number) + "\n";
  return lines;
}

std::string failure_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Failure& failure) {
    return failure.what();
  }
  return {};
}

Rig::Rig() {
  std::string pattern = std::filesystem::temp_directory_path() / "weir-sources-XXXXXX";
  REQUIRE(::mkdtemp(pattern.data()) != nullptr);
  dir = pattern;
  context.clock = clock;
  context.log = [this](Severity, const std::string&, const std::string& message) {
    std::lock_guard lock(mutex_);
    log_ += message + "\n";
    awake_ = true;
    woken_.notify_one();
  };
}

Rig::~Rig() {
  source.reset();
  std::error_code ignored;
  std::filesystem::remove_all(dir, ignored);
}

void Rig::write(const std::string& name, std::string_view bytes) const { std::ofstream(dir / name) << bytes; }
void Rig::append(const std::string& name, std::string_view bytes) const {
  std::ofstream(dir / name, std::ios::app) << bytes;
}

void Rig::shell(const std::string& command) const {
  REQUIRE(std::system(("cd '" + dir.string() + "' && " + command).c_str()) == 0);
}

JobText Rig::job_of(const std::string& keys) const {
  return {.toml =
              "[sink.out]\ninput = 'in'\ntype = 'discard'\n"
              "[sink.copy]\ninput = 'in'\ntype = 'stdout'\n[source.in]\n" +
              keys,
          .path = dir / "job.toml"};
}

std::string Rig::errors_of(const std::string& keys) const { return compile(job_of(keys)).report; }

void Rig::use(const std::string& keys) {
  Compiled compiled = compile(job_of(keys));
  REQUIRE_MESSAGE(compiled.plan, compiled.report);
  context.step = step_named(compiled.plan, "in");
}

void Rig::open(const std::string& keys, const Texts& saved) {
  source.reset();
  use(keys);
  watermark = start_of_time;
  source = open_source(context, saved);
  if (!patient) source->require_connection();
  source->set_waker([this] {
    std::lock_guard lock(mutex_);
    awake_ = true;
    woken_.notify_one();
  });
}

void Rig::reconfigure(const std::string& keys) {
  StepRef before = context.step;
  use(keys);
  REQUIRE(same_connection(*before->as<SourceStep>(), *context.step->as<SourceStep>()));
  source->reconfigure(context);
}

std::string Rig::checkpoint() {
  std::string saved = source->save(++epoch_);
  source->committed(epoch_);
  return saved;
}

void Rig::take(const SourceOutput& output) {
  if (output.rows) {
    const Batch& batch = *output.rows;
    largest_batch = std::max(largest_batch, batch.rows());
    std::size_t row = 0;
    for (Row& values : rows_of(batch)) {
      rows.push_back(text_of({values[0]}));
      whole_rows.push_back(std::move(values));
      std::uint32_t slot = batch.slot(row++);
      if (!batch.times) continue;
      Micros time = batch.times->data<Micros>()[slot];
      if (batch.watermarks && time < batch.watermarks->data<Micros>()[slot]) {
        behind.push_back(rows.back());
      } else if (time < watermark) {
        FAIL_CHECK("a row is behind the source's watermark, but not its own");
      }
    }
  }
  if (output.rejected) {
    for (const Row& row : rows_of(*output.rejected)) rejected.push_back(text_of({row[0], row[2]}));
  }
  if (output.watermark < watermark) FAIL_CHECK("the watermark went back");
  watermark = output.watermark;
  idle = output.idle;
}

bool Rig::step(std::size_t most_chunks) {
  std::vector<std::unique_ptr<Chunk>> chunks;
  while (chunks.size() < most_chunks) {
    std::unique_ptr<Chunk> chunk = source->poll();
    if (!chunk) break;
    chunks.push_back(std::move(chunk));
  }
  for (auto chunk = chunks.rbegin(); chunk != chunks.rend(); ++chunk) (*chunk)->decode();
  for (std::unique_ptr<Chunk>& chunk : chunks) {
    for (const SourceOutput& output : source->accept(std::move(chunk), clock->now())) take(output);
  }
  if (!chunks.empty()) return true;
  if (source->next_timer().value_or(end_of_time) > clock->now()) return false;
  if (std::optional<SourceOutput> output = source->tick(clock->now())) take(*output);
  return true;
}

void Rig::run_until(const std::function<bool()>& done) {
  while (!done()) {
    if (step()) continue;
    std::unique_lock lock(mutex_);
    bool woke = woken_.wait_for(lock, deadline, [this] { return std::exchange(awake_, false); });
    REQUIRE_MESSAGE(woke, "the source fell silent after ", rows.size(), " rows\n", log_);
  }
}

void Rig::pass(Micros length) {
  clock->set(clock->now() + length);
  while (step()) {
  }
}

std::string Rig::log() const {
  std::lock_guard lock(mutex_);
  return log_;
}

std::uint16_t Rig::port() const {
  return ListenAddress::parse(source->stats().address).value_or(ListenAddress{}).port;
}

Peer::Peer(std::uint16_t port) : socket_(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  timeval patience{deadline.count(), 0};
  int on = 1;
  ::setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  ::setsockopt(socket_.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  ::setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  REQUIRE(::connect(socket_.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0);
}

void Peer::send(std::string_view bytes) const {
  CHECK(::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes));
}

std::size_t Peer::send_some(std::string_view bytes) const {
  pollfd watched{socket_.get(), POLLOUT, 0};
  if (::poll(&watched, 1, 200) <= 0) return 0;
  return std::max<ssize_t>(::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT), 0);
}

void Peer::finish() const { ::shutdown(socket_.get(), SHUT_WR); }

std::string Peer::receive(std::string_view part) const {
  std::string all;
  char byte = 0;
  while (part.empty() || !all.ends_with(part)) {
    ssize_t count = ::recv(socket_.get(), &byte, 1, 0);
    if (count < 0 && errno == EAGAIN) FAIL("the server fell silent after: ", all);
    if (count <= 0) break;
    all += byte;
  }
  return all;
}

std::string Peer::answer() const {
  std::string head = receive("\r\n\r\n");
  constexpr std::string_view length = "Content-Length: ";
  if (!contains(head, length)) return head;
  std::string body(std::stoul(head.substr(head.find(length) + length.size())), '\0');
  if (!body.empty()) CHECK(::recv(socket_.get(), body.data(), body.size(), MSG_WAITALL) == std::ssize(body));
  return head + body;
}

std::string Peer::post(std::string_view body, const std::string& headers) const {
  send("POST / HTTP/1.1\r\nHost: localhost\r\n" + headers + "Content-Length: " + std::to_string(body.size()) +
       "\r\n\r\n" + std::string(body));
  return answer();
}

}  // namespace weir::test
