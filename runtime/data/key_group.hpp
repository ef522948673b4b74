// Which actor owns a key. Checkpoints depend on these numbers, so they never change.
#pragma once

#include <cstdint>
#include <functional>

namespace weir {

/// Also the greatest parallelism.
inline constexpr std::uint32_t key_group_count = 1024;

/// Takes the hash's low 10 bits, so hash tables must take their slots from the others.
inline std::uint32_t key_group_of(std::uint64_t hash) { return hash % key_group_count; }

inline std::uint32_t owner_of(std::uint64_t hash, std::uint32_t copies) {
  return key_group_of(hash) * copies / key_group_count;
}

/// The key groups [first, end).
struct KeyRange {
  std::uint32_t first = 0;
  std::uint32_t end = key_group_count;
  /// Narrows the range to some of its keys. A restore asks `owns` about every key when this is set.
  const std::function<bool(std::uint64_t hash)>* only = nullptr;

  static KeyRange of_copy(std::uint32_t copy, std::uint32_t copies) {
    auto boundary = [&](std::uint32_t i) { return (i * key_group_count + copies - 1) / copies; };
    return {boundary(copy), boundary(copy + 1)};
  }
  bool owns(std::uint64_t hash) const {
    return key_group_of(hash) >= first && key_group_of(hash) < end && (only == nullptr || (*only)(hash));
  }
  bool overlaps(KeyRange other) const { return first < other.end && other.first < end; }
  bool operator==(const KeyRange&) const = default;
};

}  // namespace weir
