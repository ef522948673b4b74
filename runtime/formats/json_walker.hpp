// Checks one JSON record after another in full, and notes where the declared fields lie in each.
//
// Records of one stream mostly have the same keys in the same order. So the walker remembers which member
// followed which, with the very bytes between two values, and usually gets from one value to the next with a
// single comparison. After a wrong guess, it looks the key up in a small table.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <deque>
#include <string>
#include <vector>

#include "runtime/formats/bytes16.hpp"
#include "runtime/formats/cells.hpp"
#include "runtime/formats/shape.hpp"

namespace weir {

class JsonWalker {
 public:
  /// Whether a line end may stand between a record's tokens.
  enum class Lines : std::uint8_t { one, many };

  /// Cells are offsets into `text`, which is followed by a Buffer's padding.
  JsonWalker(const Decoder::Shape& shape, std::string_view text, Lines lines);

  /// `at` is an opening brace before `end`. Sets the cell of each of Shape::inputs that the record has, and
  /// appends its other members to `rest` unless that is null. Gives the position after the record, or null.
  const char* walk(const char* at, const char* end, Cell* cells, Buffer* rest);

  /// After `walk` gave null: what is wrong with that record.
  std::string describe_fault(std::string_view record) const;

  /// For each of Shape::inputs, whether a record had it.
  const std::vector<bool>& seen() const { return seen_; }
  std::vector<std::string>& other_fields() { return other_fields_; }

 private:
  struct Member {
    Bytes16 lead_start{};
    /// From the opening brace or the value before, up to this member's value: `, "id": `.
    std::string_view lead;
    /// A bit for each byte of `lead_start` that is no part of the lead.
    std::uint32_t beyond_lead = 0;
    /// Where in the lead its key starts.
    std::uint32_t key_offset = 0;
    /// In Shape::inputs, or -1.
    std::ptrdiff_t input = -1;
    bool goes_to_rest = false;
    const Member* parent = nullptr;
    /// The member that last came after it.
    Member* next = nullptr;
    /// The one that last came first in its value, if that is an object.
    Member* first = nullptr;
    /// Stands for the elements, if its value is an array.
    Member* elements = nullptr;
    /// With a final dot, if declared fields lie within its value.
    std::optional<std::string> path;
  };

  /// The members last learnt whose keys hash alike, the latest first.
  using Recent = std::array<Member*, 2>;

  const char* object(const char* at, Member& parent, int depth);
  const char* array(const char* at, Member& parent, int depth);
  const char* value(const char* at, Member& member, int depth, Cell& cell);
  const char* any_value(const char* at, Member& member, int depth, Cell& cell);
  bool leads(const char* at, const Member* member) const;
  Recent& recent_for(const char* at, const Member& parent);
  std::pair<Member*, const char*> learn(const char* at, Member& parent, Recent& recent, int depth);
  Member& spare(int depth);
  const std::uint32_t* find_stop(std::uint32_t offset);
  void identify(Member& member, const Member& parent, std::string_view key);
  void carry(const char* begin, const char* end);
  const char* skip_space(const char* at) const;
  std::nullptr_t fail(const char* at, const char* expected);

  const Decoder::Shape& shape_;
  const char* text_;
  std::size_t text_size_;
  Lines lines_;
  Member root_;
  std::deque<Member> members_;
  std::vector<Member> spares_;
  boost::unordered_flat_map<std::pair<const Member*, std::string_view>, Member*> by_lead_;
  std::array<Recent, 256> recent_{};
  std::vector<bool> seen_;
  std::vector<std::string> other_fields_;

  /// From index 1: the offsets of commas and closing brackets in some stretch of the text, then a zero.
  std::array<std::uint32_t, 4096 + 2> stops_;
  /// The last one used.
  const std::uint32_t* stop_ = no_stops.data();
  static constexpr std::array<std::uint32_t, 2> no_stops{};

  // Of the record being walked.
  const char* end_ = nullptr;
  Cell* cells_ = nullptr;
  Buffer* rest_ = nullptr;
  std::size_t rest_start_ = 0;
  const char* fault_at_ = nullptr;
  const char* expected_ = nullptr;
};

}  // namespace weir
