// The key table. Every key of a job file is listed once, and both the checker and the JSON Schema read it.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace weir {

class Declaration;

/// How a value is written, and what it is in Settings.
enum class ValueKind : std::uint8_t {
  flag,
  integer,
  text,
  /// One of `choices`, in any letter case. Stored as the table spells it.
  choice,
  /// Text, made absolute.
  path,
  /// Text, as "host:port". An IPv6 host keeps its brackets.
  address,
  /// An address, or a bare port, which becomes "127.0.0.1:port". Port 0 takes a free one.
  listen,
  /// Micros.
  duration,
  /// Text that parse_duration reads: days, weeks and months keep their unit.
  calendar,
  /// Bytes, from a number or "64MB".
  size,
  /// A List. One string stands for a list of one.
  list,
  /// A Table with keys of the user's choice. Numbers and booleans become text, and a.b = 1 is "a.b".
  table,
  /// A flag that is true when given as a table. Its keys are listed as "group.member".
  group,
  /// A table of each stream's rows in a test. It is not in Settings.
  streams,
  /// The steps of a test. They are not in Settings.
  test_steps,
};

struct Key {
  std::string_view name;
  ValueKind kind = ValueKind::text;
  /// The values of `type` that take this key, separated by spaces. Empty means all. A name may be listed
  /// again for other types.
  std::string_view types;
  std::string_view doc;

  /// The default, as a user would write it.
  std::string_view fallback;
  /// Separated by spaces. For a kind other than `choice`, words that may stand in place of a value; these
  /// are found through Declaration::word and are not in Settings.
  std::string_view choices;
  /// A key that must be given has an example here, in TOML, for the message.
  std::string_view required;
  /// Bounds of an integer, duration or size.
  std::int64_t least = 0;
  std::int64_t most = std::numeric_limits<std::int64_t>::max();
  /// What people write for this key by mistake, separated by spaces. Only used for suggestions.
  std::string_view mistaken;
  /// Variables used in the value are secrets.
  bool secret = false;
  /// A member that may stand for its whole group: roll = "1h".
  bool shorthand = false;
};

/// One kind of table, such as [window.NAME].
struct Section {
  std::string_view name;
  std::string_view doc;
  std::vector<Key> keys;
};

const Section& job_section();
const Section& test_section();
const Section& test_step_section();
/// Every kind of step, in the order that data flows.
std::span<const Section> step_sections();

// In source_keys.cpp and sink_keys.cpp. The checks run after the table's own, on a step whose `type` is
// valid. They cover rules that span keys, and may add to the settings.
std::vector<Key> source_keys();
std::vector<Key> sink_keys();
void check_source_keys(Declaration& source);
struct Schema;
/// `input` is null when the input has errors of its own.
void check_sink_keys(Declaration& sink, const Schema* input);

}  // namespace weir
