// Text through a framer and a decoder, for the targets that read text.
#pragma once

#include <string>
#include <vector>

#include "runtime/formats/decoder.hpp"

namespace weir {

struct FuzzedColumn {
  Type type;
  SourceColumn source;
};

inline constexpr const char* fuzzed_zone = "Europe/Paris";

DecoderPtr fuzzed_decoder(SourceStep spec, const std::vector<FuzzedColumn>& columns);

BufferPtr buffer_of(std::string_view text);

/// Every row and bad row as text, or the failure, when `text` arrives `step` bytes at a time.
std::string read_in_steps(const DecoderPtr& decoder, std::string_view text, std::size_t step);

/// Whether neither the cuts nor the vector width change what is read. Also reads the lines as messages.
bool reads_the_same_every_way(const DecoderPtr& decoder, std::string_view text, std::size_t choice);

}  // namespace weir
