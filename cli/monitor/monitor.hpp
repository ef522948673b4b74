// Rates and shares, which take two samples of a job's counters, and their recent history.
#pragma once

#include <deque>
#include <mutex>
#include <optional>
#include <vector>

#include "actors/job.hpp"

namespace weir {

struct StepRates {
  double rows_in = 0;
  double rows_out = 0;
  /// Shares of the time, 0 to 1.
  double busy = 0;
  double held_back = 0;
};

struct Totals {
  std::uint64_t rows_in = 0;
  std::uint64_t rows_out = 0;
  std::uint64_t late = 0;
  std::uint64_t skipped = 0;
  std::uint64_t rejected = 0;
  std::uint64_t duplicate = 0;
  /// Of the sources and of the sinks, in rows a second.
  double rate_in = 0;
  double rate_out = 0;
  /// The least of the sources' that are under way.
  std::optional<Micros> watermark;
  /// The mean over the sources, if all are bounded.
  std::optional<double> share_done;
};

/// A source's rows_in includes its bad rows, and a sink's rows_out is what it has written.
struct Reading : JobStatus {
  /// In the order of `steps`.
  std::vector<StepRates> rates;
  /// The step that sets the job's pace, if one does.
  std::optional<std::size_t> bottleneck;
  Totals totals;

  /// Absent without event time, before the first watermark and after the last.
  std::optional<Micros> watermark_of(std::size_t step) const;
  /// How far the wall clock is ahead of a watermark, in seconds.
  std::optional<double> lag_of(std::optional<Micros> watermark) const;
};

/// `earlier` may be of another plan: steps are matched by name.
Reading reading_between(const JobStatus& earlier, JobStatus later);

std::string_view name_of(JobStatus::Phase phase);

/// Thread-safe.
class Monitor {
 public:
  static constexpr Micros sample_interval = second;
  static constexpr std::size_t history_points = 600;

  struct Point {
    Micros time = 0;
    double rate_in = 0;
    double rate_out = 0;
    std::optional<double> lag;
  };

  explicit Monitor(const Job& job);

  /// Call every `sample_interval`.
  Reading sample();
  /// The counters as they are now, and the rates over the last two or three seconds.
  Reading read() const;
  std::vector<Point> history() const;

 private:
  const Job& job_;
  mutable std::mutex mutex_;
  /// The last few, oldest first. The newest may be too young to give a steady rate.
  std::deque<JobStatus> samples_;
  std::deque<Point> history_;
};

}  // namespace weir
