#include "io/hdf5/storage.h"

#include <spdlog/fmt/ranges.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <sstream>

#include "core/error.h"

namespace denoise::io::hdf5 {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

Paths check_sources_recursively(hid_t dataset, const SliceRange& slice_range, int depth);

/// Advances `chunk_origin` to the next chunk at the same position on `fixed_axis`. Returns false
/// after the last chunk.
bool advance_chunk_origin(Dimensions& chunk_origin, const Dimensions& chunk_shape,
                          const Shape& shape, std::optional<int> fixed_axis) {
  for (int axis = static_cast<int>(chunk_origin.size()) - 1; axis >= 0; --axis) {
    if (axis == fixed_axis) continue;
    chunk_origin[axis] += chunk_shape[axis];
    if (std::cmp_less(chunk_origin[axis], shape[axis])) return true;
    chunk_origin[axis] = 0;
  }
  return false;
}

Paths check_external_storage(hid_t dataset, hid_t creation_list) {
  const Handle access_list(H5Dget_access_plist(dataset));
  const fs::path prefix = read_string(H5Pget_efile_prefix, *access_list);
  hsize_t remaining_bytes = H5Sget_simple_extent_npoints(*Handle(H5Dget_space(dataset))) *
                            H5Tget_size(*Handle(H5Dget_type(dataset)));
  Paths source_paths;
  for (int index = 0; index < H5Pget_external_count(creation_list) && remaining_bytes > 0;
       ++index) {
    std::array<char, PATH_MAX> name{};
    off_t offset = 0;
    hsize_t segment_bytes = 0;
    check_status(H5Pget_external(creation_list, index, name.size() - 1, name.data(), &offset,
                                 &segment_bytes));
    segment_bytes = std::min(segment_bytes, remaining_bytes);
    remaining_bytes -= segment_bytes;
    const fs::path& path = source_paths.emplace_back(prefix / name.data());
    std::error_code error;
    const uintmax_t file_bytes = fs::file_size(path, error);
    if (error) {
      throw InputError(
          "`{}` is stored in the external file {}: {}; restore it, or set HDF5_EXTFILE_PREFIX to "
          "its directory",
          get_object_name(dataset), path.string(), error.message());
    }
    if (file_bytes < offset + segment_bytes) {
      throw InputError(
          "`{}` is stored in the external file {}, which has {} bytes, expected {}; copy it again",
          get_object_name(dataset), path.string(), file_bytes, offset + segment_bytes);
    }
  }
  return source_paths;
}

/// Follows HDF5's search order for virtual sources, whose result the library does not expose.
std::optional<fs::path> find_source_file(hid_t dataset, fs::path name) {
  fs::path virtual_file_path = get_file_name(dataset);
  if (name == ".") return virtual_file_path;
  std::error_code ignored_error;
  if (name.is_absolute()) {
    if (fs::exists(name, ignored_error)) return name;
    name = name.filename();
  }
  Paths directories;
  const char* prefix_list = std::getenv("HDF5_VDS_PREFIX");  // NOLINT(concurrency-mt-unsafe)
  std::istringstream prefixes(prefix_list == nullptr ? "" : prefix_list);
  for (std::string prefix; std::getline(prefixes, prefix, ':');) directories.emplace_back(prefix);
  const std::string expanded_prefix =
      read_string(H5Pget_virtual_prefix, *Handle(H5Dget_access_plist(dataset)));
  if (!expanded_prefix.empty()) directories.emplace_back(expanded_prefix);
  directories.insert(directories.end(),
                     {virtual_file_path.parent_path(), fs::path(),
                      fs::canonical(virtual_file_path, ignored_error).parent_path()});
  for (const fs::path& directory : directories) {
    if (fs::exists(directory / name, ignored_error)) return directory / name;
  }
  return std::nullopt;
}

/// The first and last coordinates of a selection.
struct SelectionBounds {
  explicit SelectionBounds(hid_t space)
      : first(check_status(H5Sget_simple_extent_ndims(space))), last(first.size()) {
    check_status(H5Sget_select_bounds(space, first.data(), last.data()));
  }

  Dimensions first;
  Dimensions last;
};

/// One source of a virtual dataset.
struct VirtualMapping {
  VirtualMapping(hid_t creation_list, size_t index)
      : file_name(read_string(H5Pget_virtual_filename, creation_list, index)),
        dataset_name(read_string(H5Pget_virtual_dsetname, creation_list, index)),
        virtual_space(H5Pget_virtual_vspace(creation_list, index)),
        source_space(H5Pget_virtual_srcspace(creation_list, index)),
        value_count(H5Sget_select_npoints(*virtual_space)) {}

  /// An unlimited mapping derives its extent from the sources that exist.
  [[nodiscard]] bool is_unlimited() const { return value_count < 0; }

  std::string file_name;
  std::string dataset_name;
  Handle virtual_space;
  Handle source_space;
  hssize_t value_count;
};

/// The slices of `source` that `mapping` uses. Throws if the source is too small for them.
SliceRange get_mapped_slices(const VirtualMapping& mapping, hid_t source) {
  const Shape shape = get_shape(source);
  SliceRange slice_range;
  if (shape.size() > 2) slice_range = {0, 0, shape[0]};
  if (mapping.is_unlimited()) return slice_range;
  bool is_in_bounds =
      H5Sget_simple_extent_npoints(*Handle(H5Dget_space(source))) >= mapping.value_count;
  if (H5Sget_select_type(*mapping.source_space) != H5S_SEL_ALL) {
    const SelectionBounds bounds(*mapping.source_space);
    is_in_bounds = std::ranges::equal(bounds.last, shape, std::cmp_less<hsize_t, int64_t>);
    if (is_in_bounds && slice_range.axis) {
      slice_range = {0, static_cast<int64_t>(bounds.first[0]),
                     static_cast<int64_t>(bounds.last[0]) + 1};
    }
  }
  if (is_in_bounds) return slice_range;
  throw InputError("its shape ({}) does not contain the mapped selection of {} values",
                   fmt::join(shape, ", "), mapping.value_count);
}

Paths check_mapping(hid_t dataset, const VirtualMapping& mapping, int depth) {
  constexpr int kMaxDepth = 16;
  const std::optional<fs::path> path = find_source_file(dataset, mapping.file_name);
  if (!path) {
    throw InputError(
        "the virtual dataset `{}` is incomplete: {} does not exist; restore it, or set "
        "HDF5_VDS_PREFIX to its directory",
        get_object_name(dataset), mapping.file_name);
  }
  try {
    if (depth >= kMaxDepth) {
      throw InputError("its nesting depth exceeds the limit of {}", kMaxDepth);
    }
    const Handle file = open_file(*path);
    const Handle source(H5Dopen2(*file, mapping.dataset_name.c_str(), H5P_DEFAULT));
    const SliceRange slice_range = get_mapped_slices(mapping, *source);
    check_slices_written(*source, slice_range);
    Paths source_paths = check_sources_recursively(*source, slice_range, depth + 1);
    source_paths.push_back(*path);
    return source_paths;
  } catch (const Error& error) {
    throw InputError("the virtual dataset `{}` has the incomplete source {}:{}: {}",
                     get_object_name(dataset), path->string(), mapping.dataset_name, error.what());
  }
}

/// Sets `is_mapped` for the slices in `slice_range` that intersect `mapping`.
void mark_mapped_slices(const VirtualMapping& mapping, const SliceRange& slice_range,
                        std::vector<bool>& is_mapped) {
  if (mapping.is_unlimited() || !slice_range.axis) {
    is_mapped.assign(is_mapped.size(), true);
    return;
  }
  SelectionBounds block(*mapping.virtual_space);
  const int axis = *slice_range.axis;
  const auto begin = std::max(slice_range.begin, static_cast<int64_t>(block.first[axis]));
  const auto end = std::min(slice_range.end, static_cast<int64_t>(block.last[axis]) + 1);
  for (int64_t index = begin; index < end; ++index) {
    block.first[axis] = block.last[axis] = index;
    if (check_status(H5Sselect_intersect_block(*mapping.virtual_space, block.first.data(),
                                               block.last.data())) > 0) {
      is_mapped[index - slice_range.begin] = true;
    }
  }
}

Paths check_sources_recursively(hid_t dataset, const SliceRange& slice_range, int depth) {
  const Handle creation_list(H5Dget_create_plist(dataset));
  if (H5Pget_layout(*creation_list) != H5D_VIRTUAL) {
    return check_external_storage(dataset, *creation_list);
  }
  size_t mapping_count = 0;
  check_status(H5Pget_virtual_count(*creation_list, &mapping_count));
  std::vector<bool> is_mapped(slice_range.end - slice_range.begin);
  Paths source_paths;
  for (size_t index = 0; index < mapping_count; ++index) {
    const VirtualMapping mapping(*creation_list, index);
    if (mapping.value_count == 0) continue;
    mark_mapped_slices(mapping, slice_range, is_mapped);
    // Names with '%' are printf-style templates, which HDF5 expands to the sources that exist.
    if ((mapping.file_name + mapping.dataset_name).find('%') != std::string::npos) continue;
    std::ranges::move(check_mapping(dataset, mapping, depth), std::back_inserter(source_paths));
  }
  const auto first_unmapped_slice = std::find(is_mapped.begin(), is_mapped.end(), false);
  if (first_unmapped_slice == is_mapped.end()) return source_paths;
  throw InputError(
      "in the virtual dataset `{}`, no source is mapped to slice {}; create it again with a "
      "source for each slice",
      get_object_name(dataset), slice_range.begin + (first_unmapped_slice - is_mapped.begin()));
}

}  // namespace

std::vector<fs::path> check_sources(hid_t dataset, const SliceRange& slice_range) {
  Paths source_paths = check_sources_recursively(dataset, slice_range, 0);
  std::ranges::sort(source_paths);
  source_paths.erase(std::ranges::unique(source_paths).begin(), source_paths.end());
  return source_paths;
}

std::optional<int64_t> find_slice(hid_t dataset, const SliceRange& slice_range, bool is_written) {
  const Handle creation_list(H5Dget_create_plist(dataset));
  if (H5Pget_layout(*creation_list) != H5D_CHUNKED) {
    const bool has_storage = has_sources(dataset) || H5Dget_storage_size(dataset) > 0;
    if (has_storage != is_written || slice_range.begin >= slice_range.end) return std::nullopt;
    return slice_range.begin;
  }
  const Shape shape = get_shape(dataset);
  Dimensions chunk_shape(shape.size());
  check_status(
      H5Pget_chunk(*creation_list, static_cast<int>(chunk_shape.size()), chunk_shape.data()));
  const int64_t slices_per_chunk =
      slice_range.axis ? static_cast<int64_t>(chunk_shape[*slice_range.axis]) : 1;
  for (int64_t index = slice_range.begin; index < slice_range.end;
       index += slices_per_chunk - index % slices_per_chunk) {
    Dimensions chunk_origin(shape.size());
    if (slice_range.axis) chunk_origin[*slice_range.axis] = index - index % slices_per_chunk;
    bool has_chunk = false;
    do {
      // For an unwritten chunk, the call fails or reports 0, depending on the HDF5 version.
      hsize_t chunk_bytes = 0;
      has_chunk = H5Dget_chunk_storage_size(dataset, chunk_origin.data(), &chunk_bytes) >= 0 &&
                  chunk_bytes > 0;
    } while (!has_chunk &&
             advance_chunk_origin(chunk_origin, chunk_shape, shape, slice_range.axis));
    if (has_chunk == is_written) return index;
  }
  return std::nullopt;
}

void check_slices_written(hid_t dataset, const SliceRange& slice_range) {
  if (const auto index = find_slice(dataset, slice_range, false)) {
    throw InputError(
        "found no stored data for slice {} of `{}`, whose shape is ({}); write every slice, or "
        "resize the dataset to the slices that were written",
        *index, get_object_name(dataset), fmt::join(get_shape(dataset), ", "));
  }
}

bool has_sources(hid_t dataset) {
  const Handle creation_list(H5Dget_create_plist(dataset));
  return H5Pget_layout(*creation_list) == H5D_VIRTUAL || H5Pget_external_count(*creation_list) > 0;
}

}  // namespace denoise::io::hdf5
