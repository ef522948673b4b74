// Expected rows against actual ones, as a table that marks each difference.
#pragma once

#include <string>
#include <vector>

#include "runtime/data/batch.hpp"
#include "runtime/testing/script.hpp"

namespace weir {

/// Empty when they agree. Otherwise a row that did not come is marked "-", and one that should not have "+".
std::string diff_rows(const Plan& plan, const Expectation& expected, const std::vector<BatchPtr>& actual);

}  // namespace weir
