#include "cli/run/console.hpp"

#include <fmt/core.h>

#include <cctype>
#include <cstdio>

#include "cli/words.hpp"
#include "runtime/clock.hpp"

namespace weir {
namespace {

constexpr const char* wipe_line = "\r\x1b[K";
/// Past this many kinds of warning in a period, a step's others all fold into one.
constexpr std::size_t most_folds = 100;

const char* name_of(Severity severity) {
  return severity == Severity::info ? "info" : severity == Severity::warning ? "warning" : "error";
}

/// The message without digits and quoted text.
std::string shape_of(const std::string& message) {
  std::string shape;
  char quote = 0;
  unsigned char before = ' ';
  for (char character : message) {
    if (quote != 0) {
      if (character == quote) quote = 0;
    } else if ((character == '"' || character == '\'') && !std::isalpha(before)) {
      quote = character;
    } else if (character < '0' || character > '9') {
      shape += character;
    }
    before = character;
  }
  return shape;
}

}  // namespace

Console::Console(LogFormat format, Verbosity verbosity, Write write)
    : format_(format), verbosity_(verbosity), write_(std::move(write)) {}

void Console::write_standard_error(const std::string& text) {
  std::fwrite(text.data(), 1, text.size(), stderr);
}

void Console::log(Severity severity, const std::string& step, const std::string& message) {
  if (verbosity_ == Verbosity::quiet && severity != Severity::error) return;
  std::scoped_lock lock(mutex_);
  if (severity == Severity::warning) {
    std::pair key(step, shape_of(message));
    if (folds_.size() >= most_folds && !folds_.contains(key)) key.second.clear();
    Fold& fold = folds_.try_emplace(key, Fold{std::chrono::steady_clock::now()}).first->second;
    if (++fold.count > repeats_shown) {
      fold.last = message;
      return;
    }
  }
  write_line(severity, step, message, {});
}

void Console::report(Severity severity, const std::string& step, const std::string& message,
                     std::vector<Json::Member> fields) {
  std::scoped_lock lock(mutex_);
  write_line(severity, step, message, std::move(fields));
}

void Console::stamp_lines() {
  std::scoped_lock lock(mutex_);
  stamped_ = true;
}

void Console::unfold(Time now) {
  std::scoped_lock lock(mutex_);
  std::erase_if(folds_, [&](const auto& entry) {
    const auto& [key, fold] = entry;
    if (fold.since + fold_period > now) return false;
    if (fold.count > repeats_shown) {
      std::uint64_t folded = fold.count - repeats_shown;
      write_line(Severity::warning, key.first, fmt::format("{} more like this: {}", folded, fold.last),
                 {{"folded", folded}});
    }
    return true;
  });
}

void Console::write_line(Severity severity, const std::string& step, const std::string& message,
                         std::vector<Json::Member> fields) {
  wipe_progress();
  std::string_view text(message.data(), message.find_last_not_of('\n') + 1);
  Micros now = system_clock()->now();
  if (format_ == LogFormat::json) {
    fields.insert(fields.begin(), {{"time", time_in_words(now - now % millisecond, "UTC")},
                                   {"level", name_of(severity)},
                                   {"step", step.empty() ? Json() : Json(step)},
                                   {"message", text}});
    write_(Json::object(fields).text() + '\n');
    return;
  }
  std::string line = stamped_ ? time_in_words(now - now % second, "UTC") + ' ' : "";
  if (severity != Severity::info) line += fmt::format("{}: ", name_of(severity));
  if (!step.empty()) line += step + ": ";
  write_(printable(line.append(text)) + '\n');
}

void Console::show_progress(const std::string& line) {
  std::scoped_lock lock(mutex_);
  if (progress_ == Progress::ended) return;
  write_(wipe_line + line);
  progress_ = Progress::shown;
}

void Console::end_progress() {
  std::scoped_lock lock(mutex_);
  wipe_progress();
  progress_ = Progress::ended;
}

void Console::wipe_progress() {
  if (progress_ != Progress::shown) return;
  write_(wipe_line);
  progress_ = Progress::hidden;
}

}  // namespace weir
