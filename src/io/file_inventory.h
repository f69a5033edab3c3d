#pragma once

#include <filesystem>
#include <map>
#include <span>
#include <vector>

#include "io/format.h"

namespace denoise::io {

/// The files of a collection that contain or may contain images.
struct FileInventory {
  std::map<const Format*, std::vector<std::filesystem::path>> images;
  std::vector<std::filesystem::path> archives;
};

/// Assigns each of `file_paths` to the first of `formats` whose signature matches, skips it with a
/// log message, or rejects it. Throws InputError for an unreadable file, an image in an unsupported
/// format, an archive of images that is not unpacked, and a file that is named like an image but
/// has other content. The result points into `formats`.
FileInventory classify_files(const std::vector<std::filesystem::path>& file_paths,
                             std::span<const Format> formats);

}  // namespace denoise::io
