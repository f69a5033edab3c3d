#pragma once

#include <hdf5.h>

#include <filesystem>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "core/extent.h"
#include "io/array_layout.h"

// RAII wrappers for the HDF5 C API, internal to io/hdf5. Everything in this namespace requires the
// lock from acquire_lock(). Parameters of type hid_t are borrowed.
namespace denoise::io::hdf5 {

/// Serializes all HDF5 calls, because the library may be built without thread safety. Also disables
/// its error printing; check_status throws the errors instead.
[[nodiscard]] std::unique_lock<std::mutex> acquire_lock();

/// Throws Error with the innermost message of the library's error stack.
[[noreturn]] void throw_last_error();

template <typename Status>
Status check_status(Status status) {
  if (status < 0) throw_last_error();
  return status;
}

/// Owns the identifier of a file, group, dataset, dataspace, datatype, attribute or property list.
class Handle {
 public:
  /// Throws Error if `id` is the result of a failed call.
  explicit Handle(hid_t id) : id_(check_status(id)) {}
  ~Handle() {
    if (id_ >= 0) H5Idec_ref(id_);
  }
  Handle(Handle&& other) noexcept : id_(std::exchange(other.id_, -1)) {}
  Handle& operator=(Handle&&) = delete;

  hid_t operator*() const { return id_; }

 private:
  hid_t id_;
};

/// Disables file locking, which network file systems may not support, and the chunk cache, which
/// would read all slices of a chunk to return one.
Handle create_file_access_list();

/// Opens a file read-only.
Handle open_file(const std::filesystem::path& path);

/// Calls `getter(arguments..., buffer, size)` twice: for the length of a string, then for its text.
template <typename Getter, typename... Arguments>
std::string read_string(Getter getter, Arguments... arguments) {
  std::string text(check_status(getter(arguments..., nullptr, 0)), '\0');
  check_status(getter(arguments..., text.data(), text.size() + 1));
  return text;
}

/// The file that stores `object`. Behind an external link, it differs from the opened file.
inline std::string get_file_name(hid_t object) { return read_string(H5Fget_name, object); }
inline std::string get_object_name(hid_t object) { return read_string(H5Iget_name, object); }
hsize_t get_user_block_bytes(hid_t object);

using Dimensions = std::vector<hsize_t>;

inline Dimensions to_dimensions(const Shape& shape) { return {shape.begin(), shape.end()}; }
Shape get_shape(hid_t dataset);

/// The dataspaces for transferring `region` of slice `slice_index` from or to row-major memory.
struct Hyperslab {
  Hyperslab(hid_t dataset, const ArrayLayout& layout, int64_t slice_index, const Rect& region,
            int channel_index);

  Dimensions shape;
  Handle memory_space;
  Handle file_space;
};

/// Equal for all links to one object.
struct ObjectId {
  std::string file_name;
  hobj_ref_t reference = 0;

  auto operator<=>(const ObjectId&) const = default;
};

hobj_ref_t create_reference(hid_t object);
Handle open_reference(hid_t file, hobj_ref_t reference);
inline ObjectId get_object_id(hid_t object) {
  return {get_file_name(object), create_reference(object)};
}

struct Link {
  H5L_type_t type = H5L_TYPE_HARD;
  std::string target_path{};       // of a soft or external link
  std::string target_file_name{};  // of an external link
};

std::vector<std::string> list_link_names(hid_t group);
Link read_link(hid_t group, const std::string& name);

/// Creates or replaces a fixed-length string attribute.
void write_text_attribute(hid_t object, const char* name, const std::string& text);

}  // namespace denoise::io::hdf5
