// A job around one step, for the targets that compile jobs.
#pragma once

#include <string>

#include "dsl/compile.hpp"

namespace weir {

/// `step` reads the source `t` and is named `s`. It gets `text` through the variable TEXT.
inline Compiled compile_around(const std::string& step, std::string_view text = "") {
  std::string job = R"toml(
[job]
time_zone = "Europe/Paris"
[source.t]
type = "file"
path = "t.csv"
columns = ["ts timestamp", "n int", "s string", "d decimal(10,2)", "f float", "b bool"]
event_time = "ts"
watermark_delay = "1s"
[sink.out]
input = "s"
type = "discard"
)toml" + step;
  JobText given{.toml = job, .path = "/job.toml"};
  if (!text.empty()) given.variables["TEXT"] = text;
  return compile(given);
}

}  // namespace weir
