// The files of cli/admin/page/, which cli/CMakeLists.txt builds into the program.
#pragma once

#include <string_view>

namespace weir {

/// Empty if there is no such file.
std::string_view page_file(std::string_view name);

}  // namespace weir
