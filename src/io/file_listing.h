#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

// Directory traversal, glob patterns and file name heuristics. All functions are thread-safe.
namespace denoise::io {

/// A relative path with the wildcards `*`, `?`, `[...]` and `**`, one element per component.
/// The empty pattern matches every file.
using PathPattern = std::vector<std::string>;

struct FileListing {
  std::vector<std::filesystem::path> files;  // in natural order
  /// Hidden entries, system directories such as lost+found, and duplicate links to a directory.
  std::vector<std::filesystem::path> ignored_paths;
};

/// The files under `directory` that match `pattern` or are inside a directory that does, at most
/// `max_depth` subdirectories deep. Follows symbolic links. Throws InputError for an unreadable
/// directory, and for a broken link unless it has an auxiliary name.
FileListing find_files(const std::filesystem::path& directory, const PathPattern& pattern,
                       int max_depth = INT32_MAX);

/// find_files without a pattern.
std::vector<std::filesystem::path> list_files(const std::filesystem::path& directory,
                                              int max_depth = INT32_MAX);

/// Removes the literal text of `pattern` from `relative_path`, which must match it.
std::filesystem::path strip_literals(const PathPattern& pattern,
                                     const std::filesystem::path& relative_path);

bool has_wildcard(std::string_view text);

/// Lexicographic order in which numbers compare by value: "9.png" precedes "10.png".
bool is_in_natural_order(const std::string& first, const std::string& second);

/// Replaces each run of digits with '#', so that the names in a numbered series become equal.
std::string mask_numbers(std::string_view name);

/// Whether the name alone identifies a document, table, log, program or index.
bool has_auxiliary_name(const std::filesystem::path& file_path);

/// ".png" for "A.PNG", and ".nii.gz" for "a.nii.gz".
std::string get_lowercase_extension(const std::filesystem::path& file_path);

/// `file_path` without the extension that get_lowercase_extension returns.
std::filesystem::path remove_extension(const std::filesystem::path& file_path);

/// "1 file" or "4 files".
std::string format_file_count(const std::vector<std::filesystem::path>& file_paths);

/// The first five of `file_paths`, separated by commas.
std::string format_file_list(const std::vector<std::filesystem::path>& file_paths);

/// Logs the count and the first five of `file_paths`, unless it is empty.
void log_skipped_files(std::string_view reason,
                       const std::vector<std::filesystem::path>& file_paths);

}  // namespace denoise::io
