#include "fuzz/fuzz.hpp"
#include "fuzz/jobs.hpp"

void weir::fuzz(std::string_view input) {
  Compiled compiled = compile_around("[sql.s]\nquery = '${TEXT}'", input);
  require((compiled.plan == nullptr) != compiled.errors.empty());
}
