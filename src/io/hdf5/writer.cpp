#include "io/hdf5/writer.h"

#include "io/hdf5/library.h"

namespace denoise::io {
namespace {

using hdf5::check_status;
using hdf5::Handle;

/// Creates the file with storage for its slices, and returns the offset of that storage.
Bytes create_hdf5_file(const std::filesystem::path& path, int64_t slice_count, Extent extent,
                       const std::string& provenance) {
  const auto lock = hdf5::acquire_lock();
  try {
    const Handle file(
        H5Fcreate(path.c_str(), H5F_ACC_EXCL, H5P_DEFAULT, *hdf5::create_file_access_list()));
    hdf5::write_text_attribute(*file, kHdf5ProvenanceAttribute, provenance);
    const hdf5::Dimensions shape = hdf5::to_dimensions({slice_count, extent.height, extent.width});
    const Handle space(H5Screate_simple(static_cast<int>(shape.size()), shape.data(), nullptr));
    const Handle creation_list(H5Pcreate(H5P_DATASET_CREATE));
    check_status(H5Pset_alloc_time(*creation_list, H5D_ALLOC_TIME_EARLY));
    check_status(H5Pset_fill_time(*creation_list, H5D_FILL_TIME_NEVER));
    const Handle dataset(H5Dcreate2(*file, "data", H5T_NATIVE_FLOAT, *space, H5P_DEFAULT,
                                    *creation_list, H5P_DEFAULT));
    check_status(H5Fflush(*file, H5F_SCOPE_LOCAL));
    return static_cast<Bytes>(H5Dget_offset(*dataset));
  } catch (const Error& error) {
    throw Error("cannot write {}: {}", path.string(), error.what());
  }
}

}  // namespace

// HDF5 only allocates the storage. Slices are written directly at their offsets, without its lock.
Hdf5Writer::Hdf5Writer(const std::filesystem::path& path, int64_t slice_count, Extent extent,
                       const std::string& provenance)
    : atomic_path_(path),
      data_offset_(
          create_hdf5_file(atomic_path_.get_temporary_path(), slice_count, extent, provenance)),
      file_(atomic_path_.get_temporary_path(), File::Mode::kUpdate) {}

void Hdf5Writer::write_slice(int64_t index, std::span<const float> pixels) const {
  file_.write_bytes(data_offset_ + index * static_cast<Bytes>(pixels.size_bytes()),
                    std::as_bytes(pixels));
}

void Hdf5Writer::commit() {
  file_.close();
  atomic_path_.commit();
}

std::optional<std::string> read_hdf5_provenance(const std::filesystem::path& path) {
  const auto lock = hdf5::acquire_lock();
  try {
    const Handle file = hdf5::open_file(path);
    const Handle attribute(H5Aopen(*file, kHdf5ProvenanceAttribute, H5P_DEFAULT));
    const Handle type(H5Aget_type(*attribute));
    std::string provenance(H5Aget_storage_size(*attribute), '\0');
    check_status(H5Aread(*attribute, *type, provenance.data()));
    return provenance.substr(0, provenance.find('\0'));
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace denoise::io
