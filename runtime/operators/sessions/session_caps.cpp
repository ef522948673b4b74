// Where `max_length` and `until` cut a key's rows into sessions.
//
// A straggler within the allowed lateness moves the cuts to where they would be had it come on time. It
// splits at most one session beside it, and the rest of that one then starts later and so has room for more.
// Any other straggler finds the sessions in one piece, and joins its neighbours only as far as the caps
// allow.
#include "runtime/operators/sessions/sessions.hpp"

namespace weir {

bool SessionWindow::fits(Micros start, Micros time) const {
  return !window().max_length || time - start < *window().max_length;
}

/// Keeps, of the sessions that a row touches, those that it joins. Returns the rest of one that it has split.
SessionId SessionWindow::choose_capped(const Event& event) {
  SessionId before = no_session;
  SessionId after = no_session;
  std::vector<SessionId>& touched = work_.touched;
  for (SessionId id : touched) {
    if (sessions_[id].start <= event.time) {
      before = id;
    } else if (after == no_session) {
      after = id;
    }
  }
  touched.clear();
  Micros start = event.time;
  if (before != no_session) {
    if (event.time < last_row(before)) {
      SessionId head = event.seals ? split(event, before, event.time + 1) : no_session;
      touched.push_back(head != no_session ? head : before);
      return head != no_session ? before : no_session;
    }
    if (!sessions_[before].sealed && fits(sessions_[before].start, event.time)) {
      touched.push_back(before);
      start = sessions_[before].start;
    }
  }
  return after != no_session && !event.seals ? choose_what_fits(event, start, after) : no_session;
}

/// Adds to the touched sessions as much of `next` as fits in one from `start`. Returns the rest, if it is
/// split.
SessionId SessionWindow::choose_what_fits(const Event& event, Micros start, SessionId next) {
  if (fits(start, last_row(next))) {
    work_.touched.push_back(next);
    return no_session;
  }
  SessionId head = split(event, next, start + *window().max_length);
  if (head == no_session) return no_session;
  work_.touched.push_back(head);
  return next;
}

/// Moves a session's rows before `time` to a new one, which the caller must join. Nothing of either stands
/// told. Gives no_session where that can't be done, or would leave one of them empty.
SessionId SessionWindow::split(const Event& event, SessionId id, Micros time) {
  if (!parts_ || event.time < shifted(event.watermark, -lateness_)) return no_session;
  std::optional<SessionParts::Seam> seam = parts_->seam_at(id, time);
  if (!seam) return no_session;
  catch_up(id, event.watermark);
  if (sessions_[id].told) note(id, ResultNote::Kind::gone);
  read_notes();

  SessionId head = sessions_.make(event.key, sessions_[id].start, shifted(seam->before, gap_));
  sessions_.unlink(id);
  sessions_[id].start = seam->after;
  sessions_[id].changed = false;
  sessions_.link(id);
  sessions_.link_new(head);
  arm(head);
  states_.resize(sessions_.id_limit());
  parts_->split(id, *seam, head, states_);
  return head;
}

/// Fills up the rest of a split session from the next, which may split that one in turn.
void SessionWindow::move_later_cuts(const Event& straggler, SessionId rest) {
  while (rest != no_session) {
    const Session session = sessions_[rest];
    work_.touched.assign(1, rest);
    Micros next_start = sessions_[session.newer].start;
    bool touches_next =
        session.newer != no_session && next_start <= session.end && next_start > last_row(rest);
    rest = touches_next && !session.sealed ? choose_what_fits(straggler, session.start, session.newer)
                                           : no_session;
    settle_in({.key = straggler.key, .time = session.start, .watermark = straggler.watermark}, std::nullopt);
  }
}

}  // namespace weir
