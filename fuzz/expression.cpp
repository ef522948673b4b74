#include <array>

#include "fuzz/fuzz.hpp"
#include "fuzz/jobs.hpp"

void weir::fuzz(std::string_view input) {
  constexpr std::array steps{
      "[select.s]\ninput = 't'\ncolumns = ['${TEXT} AS v']",
      "[select.s]\ninput = 't'\nwhere = '${TEXT}'",
      "[window.s]\ninput = 't'\ntype = 'tumble'\nsize = '1m'\nkey = ['n']\naggregate = ['${TEXT} AS v']",
  };
  const char* step = steps[choose(input, steps.size())];
  Compiled compiled = compile_around(step, input);
  require((compiled.plan == nullptr) != compiled.errors.empty());
}
