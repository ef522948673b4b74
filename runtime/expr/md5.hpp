// MD5, as in RFC 1321, of many strings at once. One string's steps each wait for the last, so a library that
// takes one at a time leaves most of the processor idle. Here each string has a lane of a vector.
#pragma once

#include <array>
#include <span>
#include <string_view>

namespace weir::expr {

inline constexpr std::size_t md5_lanes = 16;

using Md5 = std::array<unsigned char, 16>;

/// Up to `md5_lanes` strings, each of which lies in a Buffer.
std::array<Md5, md5_lanes> md5_of(std::span<const std::string_view> texts);

}  // namespace weir::expr
