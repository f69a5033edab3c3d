#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

// Inspects archives among the input files without unpacking them. Thread-safe.
namespace denoise::io {

/// Whether `header_bytes`, the start of a file, has an archive or compression signature.
bool is_archive(std::string_view header_bytes);

/// The relative paths of some of the files that unpacking `archive_path` would create: a bounded
/// sample for zip, tar and tar.gz, and otherwise the archive's name without its extension.
std::vector<std::filesystem::path> sample_archive_entries(
    const std::filesystem::path& archive_path);

}  // namespace denoise::io
