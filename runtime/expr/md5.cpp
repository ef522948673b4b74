#include "runtime/expr/md5.hpp"

#include <cmath>

#include "runtime/formats/bytes64.hpp"

namespace weir::expr {
namespace {

constexpr std::size_t block_bytes = 64;
constexpr std::size_t block_words = block_bytes / sizeof(std::uint32_t);
constexpr std::size_t steps = 64;

/// A word for each string.
using Words = std::uint32_t __attribute__((vector_size(md5_lanes * sizeof(std::uint32_t))));
/// Twice a block, so that all after any of its bytes can be cleared with one length.
using Scratch = std::array<char, 2 * block_bytes>;

const std::array<std::uint32_t, steps>& sines() {
  static const auto table = [] {
    std::array<std::uint32_t, steps> all{};
    for (std::size_t step = 0; step < steps; ++step)
      all[step] = static_cast<std::uint32_t>(std::abs(std::sin(static_cast<double>(step + 1))) * 0x1p32);
    return all;
  }();
  return table;
}

/// The message is the text, a byte of 0x80, zeros, and the text's size in bits.
std::size_t last_block_of(std::string_view text) {
  return (text.size() + sizeof(std::uint64_t)) / block_bytes;
}

void write_block(std::string_view text, std::size_t block, Scratch& out) {
  const std::size_t from = block * block_bytes;
  const std::size_t size = std::min(text.size() - std::min(from, text.size()), block_bytes);
  if (size != 0) std::memcpy(out.data(), text.data() + from, block_bytes);
  std::memset(out.data() + size, 0, block_bytes);
  if (from + size == text.size()) out[size] = '\x80';
  const std::uint64_t bits = 8 * text.size();
  if (block == last_block_of(text)) std::memcpy(out.data() + block_bytes - sizeof bits, &bits, sizeof bits);
}

[[gnu::always_inline]] inline void mix(Words (&state)[4], const Words (&message)[block_words],
                                       const std::uint32_t* constants) {
  constexpr int turns[4][4] = {{7, 12, 17, 22}, {5, 9, 14, 20}, {4, 11, 16, 23}, {6, 10, 15, 21}};
  constexpr std::size_t first_word[4] = {0, 1, 5, 0};
  constexpr std::size_t word_stride[4] = {1, 5, 3, 7};
  Words a = state[0], b = state[1], c = state[2], d = state[3];
#pragma GCC unroll 64
  for (std::size_t step = 0; step < steps; ++step) {
    const std::size_t round = step / 16;
    Words sum = a + constants[step] + message[(first_word[round] + word_stride[round] * step) % block_words];
    if (round == 0) sum += (b & c) | (~b & d);
    if (round == 1) sum += (b & d) | (c & ~d);
    if (round == 2) sum += b ^ c ^ d;
    if (round == 3) sum += c ^ (b | ~d);
    const int turn = turns[round][step % 4];
    a = d;
    d = c;
    c = b;
    b += sum << turn | sum >> (32 - turn);
  }
  state[0] += a;
  state[1] += b;
  state[2] += c;
  state[3] += d;
}

}  // namespace

std::array<Md5, md5_lanes> md5_of(std::span<const std::string_view> texts) {
  std::size_t blocks = 0;
  for (std::string_view text : texts) blocks = std::max(blocks, last_block_of(text) + 1);
  const std::uint32_t* constants = sines().data();
  return with_vectors([&](auto) {
    std::array<Md5, md5_lanes> digests{};
    std::array<Scratch, md5_lanes> scratch{};
    Words state[4] = {Words{} + 0x67452301U, Words{} + 0xefcdab89U, Words{} + 0x98badcfeU,
                      Words{} + 0x10325476U};
    for (std::size_t block = 0; block < blocks; ++block) {
      for (std::size_t lane = 0; lane < texts.size(); ++lane) write_block(texts[lane], block, scratch[lane]);
      std::array<std::array<std::uint32_t, md5_lanes>, block_words> by_word;  // NOLINT(*-member-init)
      for (std::size_t lane = 0; lane < md5_lanes; ++lane) {
#pragma GCC unroll 16
        for (std::size_t word = 0; word < block_words; ++word)
          by_word[word][lane] = load<std::uint32_t>(&scratch[lane][4 * word]);
      }
      Words message[block_words];
      std::memcpy(message, by_word.data(), sizeof message);
      mix(state, message, constants);
      for (std::size_t lane = 0; lane < texts.size(); ++lane) {
        if (block != last_block_of(texts[lane])) continue;
        digests[lane] =
            std::bit_cast<Md5>(std::array{state[0][lane], state[1][lane], state[2][lane], state[3][lane]});
      }
    }
    return digests;
  });
}

}  // namespace weir::expr
