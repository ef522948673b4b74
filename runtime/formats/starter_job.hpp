// `weir init`: a first job for a file, from a sample of it.
#pragma once

#include <filesystem>
#include <string>

namespace weir {

/// The text of a job that runs as it is, wherever it is saved. Throws Failure if the file can't be
/// read, or holds neither CSV nor JSON.
std::string starter_job(const std::filesystem::path& sample);

}  // namespace weir
