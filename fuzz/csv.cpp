#include "fuzz/fuzz.hpp"
#include "fuzz/reading.hpp"

void weir::fuzz(std::string_view input) {
  SourceStep spec{.format = Format::csv, .nulls = {"NA"}};
  std::size_t start = choose(input, 4);
  spec.settings.set("header", start != 0);
  DecoderPtr decoder =
      fuzzed_decoder(spec, {{Type::decimal(6, 2), {"a"}}, {Type::string(), {"b"}}, {{TypeKind::rest}, {}}});
  std::size_t choice = choose(input, 256);
  std::string header = start == 2 ? "a,b,c\n" : start == 3 ? "b; a\r\n" : "";
  require(reads_the_same_every_way(decoder, header + std::string(input), choice));
}
