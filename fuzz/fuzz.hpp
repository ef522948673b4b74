// What every fuzz target shares. Include it in one file of a target, which then defines `fuzz`.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>

namespace weir {

/// May throw nothing, and must not crash, hang or use memory out of proportion.
void fuzz(std::string_view input);

inline void require(bool holds) {
  if (!holds) std::abort();
}

/// Takes one byte off the input, to choose between cases.
inline std::size_t choose(std::string_view& input, std::size_t cases) {
  if (input.empty()) return 0;
  std::size_t choice = static_cast<std::uint8_t>(input[0]) % cases;
  input.remove_prefix(1);
  return choice;
}

/// Reads the input as edits to sound bytes, which gets much further into a binary format than noise does.
inline std::string damaged(std::string bytes, std::string_view edits) {
  while (edits.size() >= 4 && !bytes.empty()) {
    std::size_t at = choose(edits, 256);
    at = (at + 256 * choose(edits, 256)) % bytes.size();
    auto value = static_cast<char>(choose(edits, 256));
    switch (choose(edits, 8)) {
      case 0: bytes.erase(at, 1); break;
      case 1: bytes.insert(at, 1, value); break;
      case 2: bytes.replace(at, 8, 8, value); break;
      default: bytes[at] = value;
    }
  }
  return bytes;
}

}  // namespace weir

// NOLINTNEXTLINE(misc-definitions-in-headers, readability-identifier-naming): libFuzzer's entry point.
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  weir::fuzz({data, size});
  return 0;
}
