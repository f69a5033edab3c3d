#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/format.h"

// Member selection for .npz and MATLAB files, which contain named arrays and often no image.
namespace denoise::io {

struct ArchiveMember {
  std::string name;
  Shape shape;
  bool is_container = false;  // a struct, a cell array or Python objects, which are not searched
};

/// The index of the array `selector.name`, or else of the image that select_member selects.
/// Returns nullopt if no name is requested and the file contains only scalars, vectors and small
/// matrices. Throws InputError without the file's path.
std::optional<size_t> select_archive_member(const std::vector<ArchiveMember>& members,
                                            const ArraySelector& selector,
                                            std::string_view member_kind);

/// Opens the selected array of one file, or returns nullopt if the file contains no images.
using ArchiveOpener = std::optional<Stack> (*)(const std::filesystem::path&, const ArraySelector&);

/// Opens each of `file_paths`, and logs the number of files without images.
std::vector<Stack> open_archives(const std::vector<std::filesystem::path>& file_paths,
                                 const OpenOptions& options, ArchiveOpener open_archive);

/// Format::open_stacks for an archive format.
template <ArchiveOpener kOpenArchive>
std::vector<Stack> open_each_archive(const std::vector<std::filesystem::path>& file_paths,
                                     const OpenOptions& options) {
  return open_archives(file_paths, options, kOpenArchive);
}

}  // namespace denoise::io
