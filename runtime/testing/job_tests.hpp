// Runs a job's [[test]] tables on the real kernels, with a fake clock and no real source or sink.
#pragma once

#include <string>

#include "dsl/plan.hpp"

namespace weir {

struct TestResults {
  int passed = 0;
  int failed = 0;
  /// A line for each test, with a diff under each failure, and a last line of counts.
  std::string report;
  /// Faults in the tests themselves, as a compiler prints them, or that there are no tests. None was run.
  std::string errors;
};

/// The tests are those of the job file and of `<stem>.test.toml` beside it.
TestResults run_job_tests(const PlanPtr& plan);

}  // namespace weir
