// What lets a capped session be cut anew: its aggregates once more, in a part for each instant that has rows.
// Parts that no straggler can come between are merged into the first, so their number follows the allowed
// lateness and not the length of a session.
//
// A session that began before the step had a cap has no parts. Nor has any that it is merged with.
#pragma once

#include <optional>
#include <vector>

#include "runtime/operators/sessions/session_list.hpp"
#include "runtime/operators/waiting_rows.hpp"

namespace weir {

class SessionParts {
 public:
  /// The times of the rows on either side of a cut.
  struct Seam {
    Micros before = 0;
    Micros after = 0;
  };

  explicit SessionParts(const StepRef& step) : states_(step) {}

  bool has(SessionId id) const { return id < parts_.size() && !parts_[id].empty(); }

  // These three reach the aggregates at the next `update`.

  /// Puts a slot of the batch in a new session, or in one that has parts. No later cut will separate the rows
  /// before `settled`.
  void add(SessionId id, std::uint32_t slot, Micros time, Micros settled);
  void join(SessionId survivor, SessionId swallowed);
  void forget(SessionId id);
  /// `taken` comes from `waiting`.
  void update(const Batch& taken, const WaitingRows& waiting);
  /// For when no row has been added since `update`.
  void free_forgotten();

  /// Nothing unless the session has parts both before `time` and from it on.
  std::optional<Seam> seam_at(SessionId id, Micros time) const;
  /// Gives the parts before the seam to the new session `head`, and works out both groups of `wholes` afresh.
  void split(SessionId id, Seam seam, SessionId head, AggregateStates& wholes);

  /// Of sessions that have parts.
  void save(Writer& writer, Rows ids);
  /// `no_group` skips one.
  void load(Reader& reader, Rows ids);
  std::size_t bytes() const;

 private:
  struct Part {
    /// Of its last row.
    Micros time = 0;
    std::uint32_t group = 0;
  };
  using Parts = std::vector<Part>;

  Parts& parts_of(SessionId id);
  std::uint32_t new_group();
  void merge_settled(Parts& parts, Micros settled);

  /// By session, in the order of time.
  std::vector<Parts> parts_;
  AggregateStates states_;
  std::uint32_t group_limit_ = 0;
  Selection free_;

  // What `states_` has yet to hear of.
  Selection groups_;
  Selection slots_;
  Selection survivors_;
  Selection merged_;
  Selection forgotten_;
};

}  // namespace weir
