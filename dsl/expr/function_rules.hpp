// How calls are bound where a fixed signature is not enough. Each rule is named in the table of functions,
// which has already counted its arguments and converted those of a fixed type.
#pragma once

#include "dsl/expr/functions.hpp"

namespace weir::rules {

ExprPtr arithmetic(Call& call);
ExprPtr comparison(Call& call);
ExprPtr between(Call& call);
ExprPtr in_list(Call& call);
ExprPtr is_distinct(Call& call);
ExprPtr searched_case(Call& call);
ExprPtr simple_case(Call& call);
ExprPtr nullif(Call& call);
ExprPtr coalesce(Call& call);
ExprPtr extreme(Call& call);
ExprPtr cast(Call& call);
ExprPtr same_type(Call& call);
ExprPtr rounding(Call& call);
ExprPtr floor_or_ceil(Call& call);
ExprPtr like(Call& call);
ExprPtr overlay(Call& call);
ExprPtr regexp_extract(Call& call);
ExprPtr json_value(Call& call);

ExprPtr extract(Call& call);
ExprPtr timestampadd(Call& call);
ExprPtr timestampdiff(Call& call);
ExprPtr date_trunc(Call& call);
ExprPtr date_format(Call& call);
ExprPtr to_date(Call& call);
ExprPtr to_timestamp(Call& call);
ExprPtr to_timestamp_ltz(Call& call);
ExprPtr unix_timestamp(Call& call);
ExprPtr from_unixtime(Call& call);

}  // namespace weir::rules
