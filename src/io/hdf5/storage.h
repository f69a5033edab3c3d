#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "io/hdf5/library.h"

// HDF5 reads absent data as the fill value, without an error: the missing source of a virtual
// dataset, external storage beyond the end of its file, and chunks that were never written.
// These checks throw InputErrors without the file's path.
namespace denoise::io::hdf5 {

/// The slices [`begin`, `end`) along `axis`. Without an axis, the dataset is one slice.
struct SliceRange {
  std::optional<int> axis;
  int64_t begin = 0;
  int64_t end = 1;
};

/// Returns the other files that store a virtual or external dataset's values. Throws if one is
/// missing or incomplete, or if no source is mapped to a slice in `slice_range`.
std::vector<std::filesystem::path> check_sources(hid_t dataset, const SliceRange& slice_range);

/// The first slice in `slice_range` with any stored chunk if `is_written`, else the first with
/// none.
std::optional<int64_t> find_slice(hid_t dataset, const SliceRange& slice_range, bool is_written);

/// Throws if a slice in `slice_range` has no stored chunk.
void check_slices_written(hid_t dataset, const SliceRange& slice_range);

/// Whether the dataset is virtual or has external storage.
bool has_sources(hid_t dataset);

}  // namespace denoise::io::hdf5
