// Preparing the place of an output. Failures name the path and the system's reason.
#pragma once

#include <filesystem>

#include "runtime/descriptor.hpp"

namespace weir {

/// The nearest folder above `path` that exists. Throws Failure unless files can be made there.
std::filesystem::path writable_folder_above(const std::filesystem::path& path);
void make_folders(const std::filesystem::path& folder);
void move_file(const std::filesystem::path& from, const std::filesystem::path& to);

}  // namespace weir
