#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "io/format.h"

// Opens HDF5 files as stacks. All functions are thread-safe, and no file stays open between reads.
namespace denoise::io {

/// The memory that the HDF5 library uses to open a file and list its chunks.
inline constexpr Bytes kHdf5WorkspaceBytes = 4 * kMiB;

/// Opens the numeric datasets that `selector_text` names, with any chunking and compression: one
/// dataset or one per sample (see hdf5::select_datasets), optionally followed by an axis order.
/// Unwritten chunks read as the fill value. Throws InputError if there is no such dataset, or if a
/// source of a virtual or external dataset is missing.
Stack open_hdf5_stack(const std::filesystem::path& path, const std::string& selector_text);

inline std::shared_ptr<const SliceReader> open_hdf5_reader(
    const std::filesystem::path& path, const std::string& selector_text = "data") {
  return open_hdf5_stack(path, selector_text).reader;
}

/// Format::open_stacks. Unlike open_hdf5_stack, it rejects a slice without any stored chunk, except
/// in the padding of a LoDoPaB-CT shard, and logs the image datasets that are not selected.
std::vector<Stack> open_hdf5_files(const std::vector<std::filesystem::path>& file_paths,
                                   const OpenOptions& options);

/// The dataset names of a stack with one dataset per sample. Empty for any other stack.
std::vector<std::string> list_sample_names(const Stack& stack);

/// The files other than `stack.path` that store its values: the targets of external links, the
/// sources of virtual datasets, and external storage. Empty for other formats.
std::vector<std::filesystem::path> list_linked_files(const Stack& stack);

}  // namespace denoise::io
