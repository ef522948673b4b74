// Standard error, for a process that keeps running: log lines, with repeats folded, and a progress line
// that is always the last and never mixes with them. Thread-safe.
#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "cli/json.hpp"
#include "runtime/log.hpp"

namespace weir {

enum class LogFormat : std::uint8_t { plain, json };
enum class Verbosity : std::uint8_t { quiet, normal };

class Console {
 public:
  using Time = std::chrono::steady_clock::time_point;
  using Write = std::function<void(const std::string&)>;

  /// Of warnings that differ only in numbers and quoted text, this many are shown in a period.
  static constexpr std::uint64_t repeats_shown = 3;
  static constexpr std::chrono::seconds fold_period{30};

  Console(LogFormat format, Verbosity verbosity, Write write = write_standard_error);

  /// When quiet, drops all but errors.
  void log(Severity severity, const std::string& step, const std::string& message);
  /// Is never dropped or folded. `fields` are for the JSON format.
  void report(Severity severity, const std::string& step, const std::string& message,
              std::vector<Json::Member> fields = {});
  /// Plain lines start with the time from now on, as those of a long-running process should.
  void stamp_lines();
  /// Says how many warnings were held back in the periods that have ended by `now`.
  void unfold(Time now = Time::max());

  void show_progress(const std::string& line);
  /// Wipes the progress line, for good.
  void end_progress();

 private:
  struct Fold {
    Time since;
    std::uint64_t count = 0;
    std::string last;
  };

  static void write_standard_error(const std::string& text);
  void write_line(Severity severity, const std::string& step, const std::string& message,
                  std::vector<Json::Member> fields);
  void wipe_progress();

  LogFormat format_;
  Verbosity verbosity_;
  Write write_;
  std::mutex mutex_;
  bool stamped_ = false;
  enum class Progress : std::uint8_t { hidden, shown, ended } progress_ = Progress::hidden;
  /// By step, and by message without its particulars.
  std::map<std::pair<std::string, std::string>, Fold> folds_;
};

}  // namespace weir
