// Drives one source as its actor would, in a folder of its own and on a manual clock.
#pragma once

#include <condition_variable>
#include <filesystem>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "runtime/connectors/source.hpp"
#include "runtime/descriptor.hpp"
#include "tests/support/step_driver.hpp"

namespace weir::test {

using Texts = std::vector<std::string>;

inline const std::string id_column = "columns = ['id int']\n";
/// Times are written as seconds after `origin_of_time`, by `at`.
inline const std::string timed_columns = "columns = ['id int', 'ts timestamp(epoch_s)']\nevent_time = 'ts'\n";
inline constexpr Micros origin_of_time = 1'700'000'000 * second;
inline const std::string reads_rejected = "\n[sink.bad]\ninput = 'in.rejected'\ntype = 'discard'\n";

inline std::string at(int seconds) { return std::to_string(origin_of_time / second + seconds); }
inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }
/// The numbers from `first` up to `end`, a line each.
std::string number_lines(int first, int end);
Texts numbers(int first, int end);
/// What `action` throws; empty if it does not.
std::string failure_of(const std::function<void()>& action);

class Rig {
 public:
  Rig();
  ~Rig();

  void write(const std::string& name, std::string_view bytes) const;
  void append(const std::string& name, std::string_view bytes) const;
  void rename(const std::string& from, const std::string& to) const {
    std::filesystem::rename(dir / from, dir / to);
  }
  /// Runs a shell command in the folder.
  void shell(const std::string& command) const;

  /// The errors of a job whose [source.in] has these keys.
  std::string errors_of(const std::string& keys) const;
  /// Closes any source that is open. `keys` may go on with further steps.
  void open(const std::string& keys, const Texts& saved = {});
  void reconfigure(const std::string& keys);
  std::string checkpoint();

  /// Takes what the source has right now, decoding it out of order. False if that was nothing.
  bool step(std::size_t most_chunks = 3);
  /// Waits only for the source's own wake-ups, so a lost one fails the test.
  void run_until(const std::function<bool()>& done);
  void run_until_rows(std::size_t count) {
    run_until([&] { return rows.size() >= count; });
  }
  void run_to_end() {
    run_until([&] { return watermark == end_of_time; });
  }
  void pass(Micros length);

  std::string log() const;
  std::uint16_t port() const;

  std::filesystem::path dir;
  std::shared_ptr<ManualClock> clock = std::make_shared<ManualClock>(origin_of_time + day);
  /// For the next `open`.
  ConnectorContext context;
  bool patient = false;
  std::unique_ptr<Source> source;

  /// The first column of each row; `whole_rows` has them all.
  Texts rows;
  std::vector<Row> whole_rows;
  /// The first column of the rows that were behind their own watermark.
  Texts behind;
  Texts rejected;
  std::size_t largest_batch = 0;
  Micros watermark = start_of_time;
  bool idle = false;

 private:
  JobText job_of(const std::string& keys) const;
  void use(const std::string& keys);
  void take(const SourceOutput& output);

  Epoch epoch_ = 0;
  mutable std::mutex mutex_;
  std::condition_variable woken_;
  bool awake_ = false;
  std::string log_;
};

/// A blocking client on loopback.
class Peer {
 public:
  explicit Peer(std::uint16_t port);

  void send(std::string_view bytes) const;
  /// As much as the socket takes within a moment.
  std::size_t send_some(std::string_view bytes) const;
  void finish() const;
  /// Until it has `part`, or without one until the server hangs up.
  std::string receive(std::string_view part = {}) const;
  /// Returns the whole answer.
  std::string post(std::string_view body, const std::string& headers = "") const;
  std::string answer() const;

 private:
  Descriptor socket_;
};

}  // namespace weir::test
