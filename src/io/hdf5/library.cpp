#include "io/hdf5/library.h"

#include <algorithm>

#include "core/error.h"
#include "io/hdf5/lzf.h"

namespace denoise::io::hdf5 {
namespace {

/// Registers a decoder for LZF, a filter that h5py bundles and HDF5 does not.
bool register_lzf_filter() {
  constexpr H5Z_filter_t kLzfFilterId = 32000;
  const auto decode_chunk = [](unsigned flags, size_t parameter_count, const unsigned* parameters,
                               size_t compressed_bytes, size_t* capacity_bytes,
                               void** buffer) -> size_t {
    if ((flags & H5Z_FLAG_REVERSE) == 0 || parameter_count < 3) return 0;
    const size_t max_bytes = size_t{parameters[2]} + 4;  // the chunk and an optional checksum
    void* chunk = H5allocate_memory(max_bytes, false);
    if (chunk == nullptr) return 0;
    const size_t decompressed_bytes =
        decompress_lzf({static_cast<const uint8_t*>(*buffer), compressed_bytes},
                       {static_cast<uint8_t*>(chunk), max_bytes});
    H5free_memory(std::exchange(*buffer, chunk));
    *capacity_bytes = max_bytes;
    return decompressed_bytes;
  };
  const H5Z_class2_t filter{H5Z_CLASS_T_VERS, kLzfFilterId, 0,           1, "lzf",
                            nullptr,          nullptr,      decode_chunk};
  return H5Zregister(&filter) >= 0;
}

}  // namespace

std::unique_lock<std::mutex> acquire_lock() {
  static std::mutex mutex;
  std::unique_lock lock(mutex);
  // HDF5's exit handler can crash on a file that failed to close, for example on a full disk.
  [[maybe_unused]] static const herr_t atexit_status = H5dont_atexit();
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);  // thread-local setting
  [[maybe_unused]] static const bool has_lzf_filter = register_lzf_filter();
  return lock;
}

void throw_last_error() {
  std::string message;
  const auto store_innermost_message = [](unsigned depth, const H5E_error2_t* error,
                                          void* text) -> herr_t {
    if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(text) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, store_innermost_message, &message);
  throw Error("{}", message);
}

Handle create_file_access_list() {
  Handle access_list(H5Pcreate(H5P_FILE_ACCESS));
  check_status(H5Pset_file_locking(*access_list, false, true));
  check_status(H5Pset_cache(*access_list, 0, 0, 0, 0));
  return access_list;
}

Handle open_file(const std::filesystem::path& path) {
  return Handle(H5Fopen(path.c_str(), H5F_ACC_RDONLY, *create_file_access_list()));
}

hsize_t get_user_block_bytes(hid_t object) {
  const Handle file(H5Iget_file_id(object));
  hsize_t size_bytes = 0;
  check_status(H5Pget_userblock(*Handle(H5Fget_create_plist(*file)), &size_bytes));
  return size_bytes;
}

Shape get_shape(hid_t dataset) {
  const Handle space(H5Dget_space(dataset));
  Dimensions dimensions(check_status(H5Sget_simple_extent_ndims(*space)));
  check_status(H5Sget_simple_extent_dims(*space, dimensions.data(), nullptr));
  return {dimensions.begin(), dimensions.end()};
}

Hyperslab::Hyperslab(hid_t dataset, const ArrayLayout& layout, int64_t slice_index,
                     const Rect& region, int channel_index)
    : shape(
          to_dimensions(layout.make_coordinates(1, region.extent.height, region.extent.width, 1))),
      memory_space(H5Screate_simple(static_cast<int>(shape.size()), shape.data(), nullptr)),
      file_space(H5Dget_space(dataset)) {
  Dimensions start =
      to_dimensions(layout.make_coordinates(slice_index, region.origin.y, region.origin.x, 0));
  if (layout.channel_axis) start[*layout.channel_axis] = channel_index;
  check_status(H5Sselect_hyperslab(*file_space, H5S_SELECT_SET, start.data(), nullptr, shape.data(),
                                   nullptr));
}

hobj_ref_t create_reference(hid_t object) {
  hobj_ref_t reference = 0;
  check_status(H5Rcreate(&reference, object, ".", H5R_OBJECT, -1));
  return reference;
}

Handle open_reference(hid_t file, hobj_ref_t reference) {
  return Handle(H5Rdereference2(file, H5P_DEFAULT, H5R_OBJECT, &reference));
}

std::vector<std::string> list_link_names(hid_t group) {
  std::vector<std::string> names;
  const auto append_name = [](hid_t, const char* name, const H5L_info_t*, void* output) -> herr_t {
    static_cast<std::vector<std::string>*>(output)->emplace_back(name);
    return 0;
  };
  check_status(H5Literate(group, H5_INDEX_NAME, H5_ITER_INC, nullptr, append_name, &names));
  return names;
}

Link read_link(hid_t group, const std::string& name) {
  H5L_info_t info{};
  check_status(H5Lget_info(group, name.c_str(), &info, H5P_DEFAULT));
  if (info.type == H5L_TYPE_HARD) return {};
  std::string value(info.u.val_size, '\0');
  check_status(H5Lget_val(group, name.c_str(), value.data(), value.size(), H5P_DEFAULT));
  const char* target_path = value.c_str();
  const char* target_file_name = "";
  if (info.type != H5L_TYPE_SOFT) {
    check_status(
        H5Lunpack_elink_val(value.data(), value.size(), nullptr, &target_file_name, &target_path));
  }
  return {info.type, target_path, target_file_name};
}

void write_text_attribute(hid_t object, const char* name, const std::string& text) {
  if (check_status(H5Aexists(object, name)) > 0) check_status(H5Adelete(object, name));
  const Handle type(H5Tcopy(H5T_C_S1));
  check_status(H5Tset_size(*type, std::max<size_t>(1, text.size())));
  const Handle scalar_space(H5Screate(H5S_SCALAR));
  const Handle attribute(H5Acreate2(object, name, *type, *scalar_space, H5P_DEFAULT, H5P_DEFAULT));
  check_status(H5Awrite(*attribute, *type, text.c_str()));
}

}  // namespace denoise::io::hdf5
