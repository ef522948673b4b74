// What an edit of a job does to each step's state. Steps are matched by name.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "dsl/plan.hpp"

namespace weir {

/// All that is remembered of a step between runs. It is stored in checkpoints, and holds no secret.
struct StepSignature {
  std::string name;
  std::string kind;
  /// Windows, dedup and top steps: removing one loses state.
  bool holds_state = false;
  /// What saved state depends on, in words, such as "size" -> "1d". It can't follow a change of these.
  std::map<std::string, std::string> shape;
  /// Equal when a running operator can go on as it is: `shape`, and the aggregates in their order.
  std::string layout;
  /// Equal when the step does the same.
  std::string behaviour;
};

/// An aspect of `shape` that starts so binds only while both sides have its aggregate.
inline constexpr std::string_view argument_aspect = "the type of ";

std::vector<StepSignature> signatures_of(const Plan& plan);

struct StepChange {
  enum class Verdict : std::uint8_t { kept, changed, added, removed, reset, needs_reset };
  std::string name;
  Verdict verdict = Verdict::kept;
  std::string reason;
};

/// One entry for each step of either side. A step named in `reset` starts empty, or is dropped.
std::vector<StepChange> diff_plans(const std::vector<StepSignature>& before,
                                   const std::vector<StepSignature>& after,
                                   const std::set<std::string>& reset);

/// A line for each step, as `weir reload --dry-run` prints it.
std::string describe(const std::vector<StepChange>& changes);

}  // namespace weir
