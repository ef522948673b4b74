// A plan, and the job file's keys, written out for people and for other tools.
#pragma once

#include <cstdint>
#include <string>

#include "dsl/plan.hpp"

namespace weir {

/// What `weir check` prints: each step with its inputs and columns, and which streams update.
std::string describe_plan(const Plan& plan);

/// What a step does, in a few words, such as "cumulate 1d by 5m". Holds no secret.
std::string summary_of(const Step& step);

enum class GraphFormat : std::uint8_t { mermaid, dot };
std::string graph(const Plan& plan, GraphFormat format);

/// A JSON Schema (draft 7) of job files, made from the key table.
std::string json_schema();

}  // namespace weir
