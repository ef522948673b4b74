#include "fuzz/fuzz.hpp"
#include "fuzz/reading.hpp"

void weir::fuzz(std::string_view input) {
  static const DecoderPtr decoder = fuzzed_decoder({.format = Format::json}, {{Type::floating(), {"a"}},
                                                                              {Type::string(), {"b"}},
                                                                              {Type::boolean(), {"c.a"}},
                                                                              {{TypeKind::rest}, {}}});
  std::size_t choice = choose(input, 256);
  require(reads_the_same_every_way(decoder, input, choice));
}
