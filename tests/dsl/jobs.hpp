// Pieces of job files for the tests of this folder.
#pragma once

#include <doctest/doctest.h>

#include <string>

#include "dsl/compile.hpp"

namespace weir::test {

inline const std::string orders = R"-([source.in]
type = "file"
path = "in.csv"
columns = ["id int", "ts timestamp", "shop string", "money decimal(10,2)"]
event_time = "ts"
)-";

inline const std::string live_orders = R"-([source.in]
type = "tcp"
listen = 9000
columns = ["id int", "ts timestamp", "shop string", "money decimal(10,2)"]
event_time = "ts"
watermark_delay = "5s"
)-";

inline std::string printed(const std::string& stream) {
  return "\n[sink.out]\ntype = 'stdout'\ninput = '" + stream + "'\n";
}

/// `source`, a step `s` of this kind that reads it, and a sink.
inline std::string job_with(const std::string& kind, const std::string& keys,
                            const std::string& source = orders) {
  return source + "[" + kind + ".s]\ninput = 'in'\n" + keys + printed("s");
}

/// Throws if `part` is not there.
inline std::string replaced(std::string text, const std::string& part, const std::string& by) {
  return text.replace(text.find(part), part.size(), by);
}

inline bool has(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos;
}

inline JobText text_of_job(const std::string& toml) { return {.toml = toml, .path = "/jobs/sales.toml"}; }

inline PlanPtr sound(const JobText& text) {
  const Compiled compiled = compile(text);
  REQUIRE_MESSAGE(compiled.plan, compiled.report);
  return compiled.plan;
}
inline PlanPtr sound(const std::string& toml) { return sound(text_of_job(toml)); }

}  // namespace weir::test
