#include "runtime/expr/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "dsl/limits.hpp"

namespace weir::expr {
namespace {

constexpr std::size_t usual_string = 16;
constexpr std::size_t largest_usual_block = std::size_t{256} * 1024;
/// Beyond this, the C library's search, which is linear at worst, is the better one.
constexpr std::size_t longest_scanned = 256;

}  // namespace

std::size_t find_any_text(Text text, Text part, std::size_t from) {
  if (from > text.size() || part.size() > text.size() - from) return Text::npos;
  if (part.empty()) return from;
  if (text.size() - from > longest_scanned) {
    const void* found = memmem(text.data() + from, text.size() - from, part.data(), part.size());
    return found == nullptr ? Text::npos
                            : static_cast<std::size_t>(static_cast<const char*>(found) - text.data());
  }
  for (std::size_t at = from; at + part.size() <= text.size(); at += sizeof(Chars16)) {
    for (std::uint32_t candidates = likely_starts(text, part, at); candidates != 0;
         candidates &= candidates - 1) {
      const std::size_t start = at + static_cast<std::size_t>(std::countr_zero(candidates));
      if (part.size() <= 2 || same_text({text.data() + start, part.size()}, part)) return start;
    }
  }
  return Text::npos;
}

void TextWriter::grow(std::size_t size) {
  const auto open = static_cast<std::size_t>(end_ - start_);
  if (size > limits::record_bytes || open + size > limits::record_bytes) {
    throw Failure(
        fmt::format("a string would pass the limit of {} MiB", limits::record_bytes / limits::mebibyte));
  }
  block_size_ = std::min(std::max(2 * block_size_, usual_string * column_.size()), largest_usual_block);
  auto block = std::make_shared<Buffer>(std::max(block_size_, 2 * open + size + 1));
  if (open != 0) std::memcpy(block->data(), start_, open);
  start_ = block->data();
  end_ = start_ + open;
  limit_ = start_ + block->size();
  column_.retain(std::move(block));
}

}  // namespace weir::expr
