#include "runtime/formats/json_walker.hpp"

#include <fmt/core.h>

#include "dsl/limits.hpp"
#include "runtime/formats/json_text.hpp"
#include "runtime/formats/scan.hpp"
#include "runtime/formats/text.hpp"

namespace weir {
namespace {

/// Keys that are data, such as ids, never come again; beyond this many, members are not remembered.
constexpr std::size_t most_members = 4 * limits::columns;

constexpr const char* too_deep = "less nesting";

}  // namespace

JsonWalker::JsonWalker(const Decoder::Shape& shape, std::string_view text, Lines lines)
    : shape_(shape),
      text_(text.data()),
      text_size_(text.size()),
      lines_(lines),
      root_{.path = ""},
      seen_(shape.inputs.size()) {}

const char* JsonWalker::walk(const char* at, const char* end, Cell* cells, Buffer* rest) {
  end_ = end;
  cells_ = cells;
  rest_ = rest;
  rest_start_ = rest == nullptr ? 0 : rest->size();
  return object(at, root_, 1);
}

[[gnu::always_inline]] inline const char* JsonWalker::skip_space(const char* at) const {
  while (at < end_ && is_space(*at) && (*at != '\n' || lines_ == Lines::many)) ++at;
  return at;
}

/// The first stop from `offset` on, or the final zero if there is none near.
const std::uint32_t* JsonWalker::find_stop(std::uint32_t offset) {
  for (const std::uint32_t* stop = stop_ + 1; *stop != 0; ++stop) {
    if (*stop >= offset) return stop;
  }
  std::size_t until = std::min(offset + stops_.size() - 2, text_size_);
  *list_json_stops({text_, until}, offset, &stops_[1]) = 0;
  return &stops_[1];
}

[[gnu::always_inline]] inline bool JsonWalker::leads(const char* at, const Member* member) const {
  if (member == nullptr || (bits_of(load<Bytes16>(at) == member->lead_start) | member->beyond_lead) != 0xffff)
    return false;
  std::string_view lead = member->lead;
  if (at + lead.size() >= end_) return false;
  if (lead.size() <= 16) [[likely]]
    return true;
  // The last comparison overlaps the one before it.
  for (std::size_t done = 16; done < lead.size(); done += 16) {
    std::size_t from = std::min(done, lead.size() - 16);
    if (bits_of(load<Bytes16>(at + from) == load<Bytes16>(lead.data() + from)) != 0xffff) return false;
  }
  return true;
}

/// A value mostly ends at the next stop. Checking that, rather than searching for its end, lets the processor
/// start on the next value at once.
[[gnu::always_inline]] inline const char* JsonWalker::value(const char* at, Member& member, int depth,
                                                            Cell& cell) {
  auto offset = static_cast<std::uint32_t>(at - text_);
  const std::uint32_t* stop = stop_ + 1;
  if (*stop < offset) [[unlikely]]
    stop = find_stop(offset);
  const std::uint32_t size = *stop - offset;
  if (*stop > offset && size <= json::longest_plain && at + size < end_ &&
      json::read_plain(at, size, offset, cell)) [[likely]] {
    stop_ = stop;
    return at + size;
  }
  // The stop may be the end of the first value within this one.
  stop_ = stop - 1;
  return any_value(at, member, depth, cell);
}

const char* JsonWalker::any_value(const char* at, Member& member, int depth, Cell& cell) {
  auto offset = [this](const char* position) { return static_cast<std::uint32_t>(position - text_); };
  if (*at == '"') {
    const char* after = json::skip_string(at, end_, cell.kind);
    if (after == nullptr) return fail(at, "a closed string with sound escapes and no raw control characters");
    cell.before = offset(at);
    cell.after = offset(after - 1);
    return after;
  }
  if (is_digit(*at) || *at == '-') {
    const char* after = json::skip_number(at, end_);
    if (after == nullptr) return fail(at, "a number");
    cell = {offset(at) - 1, offset(after)};
    return after;
  }
  auto starts_with = [&](const char* four) {
    return load<std::uint32_t>(at) == load<std::uint32_t>(four) && end_ - at >= 4;
  };
  const char* after = nullptr;
  if (starts_with("null")) {
    cell = {};
    return at + 4;
  }
  if (starts_with("true") || (starts_with("fals") && end_ - at > 4 && at[4] == 'e')) {
    after = at + (*at == 't' ? 4 : 5);
  } else if (*at == '{' || *at == '[') {
    if (depth == limits::json_depth) return fail(at, too_deep);
    after = *at == '{' ? object(at, member, depth + 1) : array(at, member, depth + 1);
    if (after == nullptr) return nullptr;
  } else {
    after = skip_space(at);
    return after == at || after == end_ ? fail(after, "a value") : any_value(after, member, depth, cell);
  }
  cell = {offset(at) - 1, offset(after)};
  return after;
}

/// Hashes the first and last eight bytes of the lead at `at`, up to its colon.
[[gnu::always_inline]] inline JsonWalker::Recent& JsonWalker::recent_for(const char* at,
                                                                         const Member& parent) {
  constexpr std::uint64_t golden = 0x9E37'79B9'7F4A'7C15;
  const int size =
      std::countr_zero(bits_of(load<Bytes16>(at) == ':') | bits_of(load<Bytes16>(at + 16) == ':') << 16);
  const std::uint64_t mask = ~0ULL >> 8 * (8 - std::clamp(size, 1, 8));
  const std::uint64_t head = load<std::uint64_t>(at) & mask;
  const std::uint64_t tail = load<std::uint64_t>(at + std::max(size - 8, 0)) & mask;
  return recent_[((head + std::bit_cast<std::uintptr_t>(&parent)) * golden + tail) * golden >> 56];
}

const char* JsonWalker::object(const char* at, Member& parent, int depth) {
  Cell unwanted;
  for (Member** guess = &parent.first;;) {
    Member* member = *guess;
    if (leads(at, member)) [[likely]] {
      at += member->lead.size();
    } else {
      bool is_first = guess == &parent.first;
      const char* next = skip_space(is_first ? at + 1 : at);
      if (next < end_ && *next == '}') return next + 1;
      if (!is_first && (next == end_ || *next != ',')) return fail(next, "',' or '}'");
      Recent& recent = recent_for(at, parent);
      auto fits = [&](const Member* known) { return leads(at, known) && known->parent == &parent; };
      if (fits(member = recent[0]) || fits(member = recent[1])) {
        at += member->lead.size();
        *guess = member;
      } else {
        std::tie(member, at) = learn(at, parent, recent, depth);
        if (member == nullptr) return nullptr;
        if (member == recent[0]) *guess = member;
      }
    }
    const char* start = at;
    at = value(at, *member, depth, member->input < 0 ? unwanted : cells_[member->input]);
    if (at == nullptr) return nullptr;
    if (member->goes_to_rest) carry(start - member->lead.size() + member->key_offset, at);
    if (*at == '}' && at < end_) return at + 1;
    guess = &member->next;
  }
}

const char* JsonWalker::array(const char* at, Member& parent, int depth) {
  if (parent.elements == nullptr && members_.size() < most_members)
    parent.elements = &members_.emplace_back();
  Member& elements = parent.elements != nullptr ? *parent.elements : spare(depth);
  at = skip_space(at + 1);
  if (at < end_ && *at == ']') return at + 1;
  for (Cell unwanted;; ++at) {
    at = skip_space(at);
    if (at == end_) return fail(at, "a value");
    at = value(at, elements, depth, unwanted);
    if (at == nullptr) return nullptr;
    at = skip_space(at);
    if (at == end_ || (*at != ',' && *at != ']')) return fail(at, "',' or ']'");
    if (*at == ']') return at + 1;
  }
}

/// A blank member that lasts while the walk is at this depth or deeper.
JsonWalker::Member& JsonWalker::spare(int depth) {
  spares_.resize(limits::json_depth + 1);
  return spares_[static_cast<std::size_t>(depth)] = {};
}

/// `at` is a lead whose brace or comma has been checked. Gives its member and where the value starts.
std::pair<JsonWalker::Member*, const char*> JsonWalker::learn(const char* at, Member& parent, Recent& recent,
                                                              int depth) {
  const char* key = skip_space(skip_space(at) + 1);
  Cell::Kind kind = Cell::quoted;
  const char* key_end = key < end_ && *key == '"' ? json::skip_string(key, end_, kind) : nullptr;
  if (key_end == nullptr) return {nullptr, fail(key, "a key in double quotes")};
  const char* colon = skip_space(key_end);
  if (colon == end_ || *colon != ':') return {nullptr, fail(colon, "':'")};
  std::string_view lead(at, skip_space(colon + 1));
  auto key_offset = static_cast<std::uint32_t>(key - at);
  at += lead.size();
  if (at == end_) return {nullptr, fail(at, "a value")};

  // Spare members come only once the store is full, so nothing within one is remembered either.
  auto known = by_lead_.find({&parent, lead});
  bool remembered = known != by_lead_.end() || members_.size() < most_members;
  Member& member = known != by_lead_.end() ? *known->second
                   : remembered            ? members_.emplace_back()
                                           : spare(depth);
  if (known == by_lead_.end()) {
    member = {.lead_start = load<Bytes16>(lead.data()),
              .lead = lead,
              .beyond_lead = first_lanes(lead.size()) ^ 0xffff,
              .key_offset = key_offset,
              .parent = &parent};
    if (parent.path) identify(member, parent, {key + 1, key_end - 1});
    if (remembered) by_lead_.emplace(std::pair(&parent, lead), &member);
  }
  if (remembered && recent[0] != &member) recent = {&member, recent[0]};
  return {&member, at};
}

void JsonWalker::identify(Member& member, const Member& parent, std::string_view key) {
  std::string path = *parent.path + json::unescaped(key);
  if (shape_.outer_paths.contains(path)) member.path = path + ".";
  if (auto input = shape_.input_numbers.find(path); input != shape_.input_numbers.end()) {
    member.input = static_cast<std::ptrdiff_t>(input->second);
    seen_[input->second] = true;
    return;
  }
  member.goes_to_rest = shape_.rest && &parent == &root_;
  if (!member.path && other_fields_.size() < most_other_fields &&
      std::find(other_fields_.begin(), other_fields_.end(), path) == other_fields_.end()) {
    other_fields_.push_back(std::move(path));
  }
}

void JsonWalker::carry(const char* begin, const char* end) {
  std::string_view member(begin, end);
  if (rest_->size() != rest_start_) *rest_->extend(1) = ',';
  // A sink writes a row on one line.
  if (lines_ == Lines::one || member.find_first_of("\r\n") == std::string_view::npos)
    return rest_->append(member);
  char* last = json::minify(member, rest_->extend(member.size()));
  rest_->resize(static_cast<std::size_t>(last - rest_->data()));
}

std::nullptr_t JsonWalker::fail(const char* at, const char* expected) {
  fault_at_ = at;
  expected_ = expected;
  return nullptr;
}

std::string JsonWalker::describe_fault(std::string_view record) const {
  if (expected_ == too_deep)
    return fmt::format("the JSON is nested deeper than the limit of {}", limits::json_depth);
  std::size_t offset = std::min(static_cast<std::size_t>(fault_at_ - record.data()), record.size());
  std::string_view found = record.substr(offset, 24);
  found = found.substr(0, found.find_first_of("\r\n"));
  return fmt::format("the record is not valid JSON: expected {} at byte {}, but found {}", expected_,
                     offset + 1, found.empty() ? "the end of the record" : shown(found));
}

}  // namespace weir
